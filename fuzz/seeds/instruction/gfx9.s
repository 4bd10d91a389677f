global_load_dword v1, v0, s[0:1] glc
flat_store_dword v[0:1], v2
buffer_atomic_add v0, off, s[0:3], 0 sc0
s_load_dwordx2 s[0:1], s[4:5], 0x0
ds_read_b32 v0, v1 gds
exp mrt0 v0, v0, v0, v0 done
s_sendmsg sendmsg(MSG_INTERRUPT)
s_waitcnt vmcnt(1) & lgkmcnt_sat((2 + 1) * 4), expcnt(0) // 000000001A04: BF8C0F70
s_waitcnt 0x3f70 | ~1 << 2
s_waitcnt_vscnt null, 0x0
