// out[i] = left[rows[i]] . right[cols[i]]. A task is a warp's worth of cells.
extern "C" __global__ void values_at(
    whole tasks, whole cells, const unsigned* rows, const unsigned* cols,
    const real* __restrict__ left, const real* __restrict__ right, whole width, real* out
) {
    if (task() >= tasks) return;
    for (int turn = 0; turn < GROUP; ++turn) {
        const whole cell = task() * WARP + turn * GROUPS + group(), at = cell < cells ? cell : 0;
        const real value = dot(
            load(left + rows[at] * width, int(width)), load(right + cols[at] * width, int(width))
        );
        if (cell < cells && lane() % GROUP == 0) out[cell] = value;
    }
}
