// Kernels whose loads reach their uses in many ways: half registers, divergent branches, calls,
// spills, indexed registers, buffers and atomics. They are only ever compiled.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define LANE __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define ITEM (GROUP * 256 + LANE)

kernel void halves(global const half *a, local half *b, constant short *c, global half2 *out) {
    half2 mixed = (half2)(a[ITEM], b[LANE * 3]);
    half2 both = (half2)(a[ITEM + 700], a[ITEM * 5]);
    half2 shared = (half2)(b[LANE + 9], b[LANE * 7]);
    b[LANE] = a[ITEM * 3];
    out[ITEM] = mixed * both + shared * (half)c[GROUP];
}

kernel void bytes(global const uchar *in, local char *near, global uchar4 *out, global short *wide) {
    uchar4 packed = (uchar4)(in[ITEM], in[ITEM * 2], near[LANE], in[ITEM * 7]);
    wide[ITEM] = in[ITEM * 9];
    wide[ITEM * 3] = near[LANE * 5] + wide[ITEM * 11];
    out[ITEM] = packed;
}

// Each arm loads the same register from another kind of memory.
kernel void arms(global int *far, local int *near, constant int *fixed, global int *out, int n) {
    int *either = LANE < n ? (int *)near : (int *)far;
    int value;
    switch (far[ITEM] & 7) {
    case 0: value = near[LANE]; break;
    case 1: value = either[LANE * 2]; break;
    case 2: value = fixed[GROUP]; break;
    case 3: value = far[ITEM * 3]; break;
    case 4: value = __scoped_atomic_fetch_add(far, 2, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE); break;
    default: value = n;
    }
    out[ITEM] = value;
}

__attribute__((noinline)) static float gather(global const float *in, int at, int depth) {
    float here = in[at] * in[at + 64];
    return depth > 0 ? here + gather(in, at * 2, depth - 1) * in[at + 5] : here;
}

__attribute__((noinline)) float forward(global const float *in, global const int *at) {
    return gather(in, at[LANE], 3);
}

kernel void calls(global const float *in, global const int *at, global float *out) {
    float before = in[ITEM];
    out[ITEM] = before + forward(in, at) * gather(in, at[ITEM], at[0]);
}

kernel void indexed(global const float16 *in, global const int *at, global float *out, int n) {
    float16 row = in[ITEM];
    row[n & 15] = out[ITEM + 1];
    out[ITEM] = row[at[ITEM] & 15] + row[at[GROUP] & 15];
}

// More loads in flight than a counter holds, and more values than there are registers.
__attribute__((amdgpu_num_vgpr(48)))
kernel void crowded(global const float *restrict in, local float *near, global float *restrict out) {
    float far[72], shared[24], sum = 0.0f;
#pragma unroll
    for (int k = 0; k < 72; k++) far[k] = in[ITEM + 1024 * k];
#pragma unroll
    for (int k = 0; k < 24; k++) shared[k] = near[LANE * (k + 2)];
    __builtin_amdgcn_sched_barrier(0);
#pragma unroll
    for (int k = 0; k < 72; k++) sum = sum * far[k] + shared[k % 24];
    out[ITEM] = sum;
}

kernel void nested(global const double *in, global const int *bounds, global double *out) {
    double sum = 0.0, carried = in[ITEM];
    for (int row = 0; row < bounds[GROUP]; row++) {
        for (int at = bounds[row + LANE]; at < bounds[row + LANE + 1]; at++) {
            double next = in[at];
            if (carried < 0.0) break;
            sum += carried / next;
            carried = next;
        }
        if (sum > 9.0) out[row] = sum;
    }
    out[ITEM] = sum + carried;
}

kernel void exchanges(global long *far, local int *near, global long *out) {
    long expected = far[ITEM];
    while (!__scoped_atomic_compare_exchange_n(far, &expected, expected * 3, 1, __ATOMIC_ACQ_REL,
                                               __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM)) {}
    int old = __scoped_atomic_exchange_n(near + LANE, 4, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
    int moved = __builtin_amdgcn_ds_swizzle(old, 0x1f) + __builtin_amdgcn_ds_permute(LANE, old);
    out[ITEM] = expected + moved;
}

kernel void buffers(global int *base, global int *out) {
    __amdgpu_buffer_rsrc_t buffer = __builtin_amdgcn_make_buffer_rsrc(base, 0, 4096, 0);
    uint first = __builtin_amdgcn_raw_buffer_load_b32(buffer, LANE * 4, 0, 0);
    uint2 second = __builtin_amdgcn_raw_buffer_load_b64(buffer, LANE * 8, 64, 0);
    int old = __builtin_amdgcn_raw_ptr_buffer_atomic_add_i32(first, buffer, LANE * 4, 0, 0);
    out[ITEM] = old + second.x * second.y;
}
