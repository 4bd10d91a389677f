	.file	1 "/src" "k.cl"
/* two
   functions */
f:	.loc	1 3 9
	ds_read_b32 v1, v0
	s_getpc_b64 s[4:5]
.Lpost_getpc0:
	s_add_u32 s4, s4, (.LBB0_2-.Lpost_getpc0)&4294967295
	s_setpc_b64 s[4:5]
.LBB0_2:
	s_swappc_b64 s[30:31], s[6:7]
	s_waitcnt vmcnt(0) & lgkmcnt(0)
	s_branch .LBB0_2
.Lfunc_end0:
	.size	f, .Lfunc_end0-f
