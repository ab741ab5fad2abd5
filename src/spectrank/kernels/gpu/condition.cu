// `gap_loops._condition`. Line i of `tile` and `pulls` belongs to the table's row rows[i].
// Each task takes every `tasks`-th line, with its own line of `room` for the system.

enum Spread { NONE, COVARIANCES, VARIANCES };

// Fills the gaps in `tile`. Times `shares`, the gaps' covariances are added to the upper triangle
// of the one matrix `spread`, or their variances are written to its lines.
extern "C" __global__ void condition(
    whole tasks, whole count, const whole* rows, const whole* patterns, const whole* starts,
    const unsigned* gaps, const double* precision, whole width, const double* pulls,
    whole wanted, const double* shares, double* room, whole room_width,
    double* tile, double* logs, double* spread
) {
    if (task() >= tasks) return;
    for (whole line = task(); line < count; line += tasks) {
        const whole pattern = patterns[rows[line]];
        const unsigned* columns = gaps + starts[pattern];
        const int size = int(starts[pattern + 1] - starts[pattern]);
        double *system = room + task() * room_width;
        double *x = system + packed(size, 0), *scratch = x + size;
        MINE(i, 0, size) {
            for (int j = 0; j <= i; ++j)
                system[packed(i, j)] = precision[columns[i] * width + columns[j]];
            x[i] = -pulls[line * width + columns[i]];
        }
        __syncwarp();
        const double log_determinant = factor(system, size, scratch);
        solve(system, size, x);
        if (lane() == 0) logs[line] = log_determinant;
        MINE(i, 0, size) tile[line * width + columns[i]] = x[i];
        if (wanted != NONE) invert(system, size, scratch);
        const double share = wanted == NONE ? 0 : shares[line];
        MINE(i, 0, size) {
            if (wanted == VARIANCES)
                spread[line * width + columns[i]] = share * system[packed(i, i)];
            for (int j = 0; wanted == COVARIANCES && j <= i; ++j) {
                atomicAdd(spread + columns[j] * width + columns[i], share * system[packed(i, j)]);
            }
        }
        __syncwarp();
    }
}
