.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
k: s_branch on
.p2align 8
  s_load_dwordx2 s[4:5], s[0:1], 0x0
on: s_getpc_b64 s[8:9]
  s_add_i32 s7, sub, 4
  s_add_u32 s8, s8, s7
  flat_load_dword v1, v[2:3]
  s_swappc_b64 s[30:31], s[8:9]
  .long 0xBF8C0F70
  s_call_b64 s[30:31], sub
  s_endpgm
sub: v_mov_b32 v2, -|v1|
  s_setpc_b64 s[30:31]
