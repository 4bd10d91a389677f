; Sums 16 rows of a matrix, asking for each row while it adds the one before.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	.type	row_sum,@function
row_sum:
	s_load_dwordx4 s[4:7], s[0:1], 0x0
	v_lshlrev_b32 v0, 2, v0
	v_mov_b32 v1, 0
	s_mov_b32 s2, 15
	s_waitcnt lgkmcnt(0)
	global_load_dword v2, v0, s[4:5]
.Lnext_row:
	s_add_u32 s4, s4, 1024
	s_addc_u32 s5, s5, 0
	s_waitcnt vmcnt(0)
	v_mov_b32 v3, v2
	global_load_dword v2, v0, s[4:5]
	v_add_f32 v1, v1, v3
	s_sub_u32 s2, s2, 1
	s_cmp_lg_u32 s2, 0
	s_cbranch_scc1 .Lnext_row
	s_waitcnt vmcnt(0)
	v_add_f32 v1, v1, v2
	global_store_dword v0, v1, s[6:7]
	s_endpgm
