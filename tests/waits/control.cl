// Kernels with calls, switches, images, copies to LDS and the rarer counters. Only ever compiled.

#define LANE __builtin_amdgcn_workitem_id_x()
#define PIN __builtin_amdgcn_sched_barrier(0)
#define RELAXED __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE

__attribute__((noinline)) int pair(int *p, int i) { return p[i] * p[i + 99]; }

__attribute__((noinline)) int tail_call(int *p, int i) {
    p[3] = i;
    return pair(p, i + 1);
}

kernel void calls(global int *p, int n) {
    int a = p[LANE], late = p[LANE + 4096];
    for (int i = 0; i < n; i++) a += tail_call(p, a);
    if (a == 7) __builtin_trap();
    p[LANE] = a + late;
}

kernel void switches(global int *p, local int *near, constant int *table, int n) {
    int a = p[LANE], b = p[LANE + 512];
    for (int i = 0; i < n; i++) {
        switch (table[i]) {
        case 0: a += p[b]; break;
        case 1: near[a & 255] = b; break;
        case 2: b = near[LANE] + p[a + 1];
        case 3: p[b] = a; continue;
        case 9: return;
        default: b = p[LANE + i * 64];
        }
        a ^= table[i + 77];
    }
    p[LANE] = a + b;
}

kernel void atomics(global long *wide, global float *real, global int *word, local int *near) {
    long old = __scoped_atomic_exchange_n(wide + LANE, 5, RELAXED);
    __scoped_atomic_fetch_max(word + LANE, LANE, RELAXED);
    float sum = __scoped_atomic_fetch_add(real + LANE, 1.5f, RELAXED);
    int expected = near[LANE];
    __scoped_atomic_compare_exchange_n(word + old, &expected, 3, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST, __MEMORY_SCOPE_SYSTEM);
    word[expected] = sum + __scoped_atomic_fetch_min(near + LANE, expected, RELAXED);
}

kernel void narrow(global const half *in, global const uchar *bytes, global short2 *out) {
    global const short *shorts = (global const short *)in;
    short2 both = {shorts[LANE * 5], shorts[LANE * 9 + 700]};
    int swizzled = __builtin_amdgcn_ds_swizzle(bytes[LANE], 0x1f);
    out[swizzled] = both + (short)__builtin_readcyclecounter();
    __builtin_amdgcn_s_sendmsg(1, 0);
    out[LANE] = (short)__builtin_readsteadycounter();
}

kernel void buffers(global int *p, global int *out) {
    __amdgpu_buffer_rsrc_t rsrc = __builtin_amdgcn_make_buffer_rsrc(p, 0, 4096, 0);
    int a = __builtin_amdgcn_raw_buffer_load_b32(rsrc, LANE * 4, 0, 0);
    __builtin_amdgcn_raw_buffer_store_b32(LANE, rsrc, LANE * 8, 0, 0);
    int b = __builtin_amdgcn_raw_buffer_load_b32(rsrc, LANE * 12, 0, 0);
    PIN;
    out[LANE] = a * 3;
    PIN;
    out[LANE + 512] = b * 5;
}

#if !defined(__gfx942__) && !defined(__gfx950__) && !defined(__gfx1250__)
kernel void images(constant __amdgpu_texture_t *texture, int4 sampler, global float4 *p) {
    float4 loaded = __builtin_amdgcn_image_load_2d_v4f32_i32(15, LANE, 1, *texture, 0, 0);
    PIN;
#ifdef __gfx90a__
    float4 sampled = 1.0f;
#else
    float4 sampled =
        __builtin_amdgcn_image_sample_2d_v4f32_f32(15, LANE, 0.5f, *texture, sampler, 0, 0, 0);
#endif
    PIN;
    float4 plain = p[LANE];
    PIN;
    __builtin_amdgcn_image_store_2d_v4f32_i32(loaded * 2.0f, 15, LANE, 2, *texture, 0, 0);
    PIN;
    p[LANE + 512] = sampled * 3.0f;
    PIN;
    p[LANE + 1024] = plain * 5.0f;
}
#endif

#if !defined(__GFX11__) && !defined(__gfx1201__)
kernel void copy_to_lds(global int *in, global int *out, local int *near) {
    int a = in[LANE + 4096];
    PIN;
#ifdef __gfx1250__
    __builtin_amdgcn_global_load_async_to_lds_b32(in + LANE, near + LANE, 0, 0);
    __builtin_amdgcn_global_prefetch(in + LANE + 9000, 0);
    __builtin_amdgcn_s_wait_asynccnt(0);
#else
    __builtin_amdgcn_load_to_lds(in + LANE, near, 4, 0, 0);
#endif
    PIN;
    out[LANE] = a * 3;
    PIN;
    out[LANE + 512] = near[LANE ^ 1];
}
#endif
