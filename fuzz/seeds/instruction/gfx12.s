image_sample v0, v1, s[0:7], s[8:11]
image_bvh_intersect_ray v[0:3], v[4:15], s[0:3]
scratch_store_b32 off, v0, s0
global_atomic_add_u32 v0, v1, v2, s[0:1] th:TH_ATOMIC_RETURN
global_load_async_to_lds_b32 v0, v1, s[0:1]
tensor_load_to_lds s[0:3], s[4:11]
ds_param_load v0, attr0.x
v_interp_p10_f32 v0, v1, v2, v3 wait_exp:2
s_wait_loadcnt_dscnt 0x101
s_wait_xcnt 0
s_wait_kmcnt 0b1
s_wait_idle
