// `gap_loops._condition`. Row i of `tile` and `slopes` belongs to the table's row rows[i].
// Each task takes every `tasks`-th row, with its own row of `room` for the system.

// `slopes` is `tile` times the precision. `resp` is the responsibilities, which for VARIANCES come
// multiplied by a Student scale.

enum Spread { NONE, COVARIANCES, VARIANCES };

// Fills the gaps in `tile`. Times `resp`, the gaps' covariances are added to the upper triangle
// of the one matrix `spread`, or their variances are written to its rows.
extern "C" __global__ void condition(
    whole tasks, whole count, const whole* rows, const whole* patterns, const whole* starts,
    const unsigned* gaps, const double* precision, whole width, const double* slopes,
    whole wanted, const double* resp, double* room, whole room_width,
    double* tile, double* log_dets, double* spread
) {
    if (task() >= tasks) return;
    for (whole slot = task(); slot < count; slot += tasks) {
        const whole pattern = patterns[rows[slot]];
        const unsigned* columns = gaps + starts[pattern];
        const int size = int(starts[pattern + 1] - starts[pattern]);
        double *system = room + task() * room_width;
        double *x = system + packed(size, 0), *scratch = x + size;
        MINE(i, 0, size) {
            for (int j = 0; j <= i; ++j)
                system[packed(i, j)] = precision[columns[i] * width + columns[j]];
            x[i] = -slopes[slot * width + columns[i]];
        }
        __syncwarp();
        const double log_determinant = factor(system, size, scratch);
        solve(system, size, x);
        if (lane() == 0) log_dets[slot] = log_determinant;
        MINE(i, 0, size) tile[slot * width + columns[i]] = x[i];
        if (wanted != NONE) invert(system, size, scratch);
        const double weight = wanted == NONE ? 0 : resp[slot];
        MINE(i, 0, size) {
            if (wanted == VARIANCES)
                spread[slot * width + columns[i]] = weight * system[packed(i, i)];
            for (int j = 0; wanted == COVARIANCES && j <= i; ++j) {
                atomicAdd(spread + columns[j] * width + columns[i], weight * system[packed(i, j)]);
            }
        }
        __syncwarp();
    }
}
