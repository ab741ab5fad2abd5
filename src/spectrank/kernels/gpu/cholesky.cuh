// A small positive definite system, held as its lower triangle, row by row. One warp works on it,
// and each lane takes some of its rows.

#define MINE(i, first, end) for (int i = (first) + lane(); i < (end); i += WARP)

INLINE int packed(int i, int j) { return i * (i + 1) / 2 + j; }

// A = L D L.T in place, with 1 / D on the diagonal. Returns the log determinant.
INLINE double factor(real* A, int size, real* scratch) {
    for (int k = 0; k < size; ++k) {
        const real inverse = 1 / A[packed(k, k)];
        MINE(i, k + 1, size) scratch[i] = A[packed(i, k)];
        __syncwarp();
        if (lane() == 0) A[packed(k, k)] = inverse;
        MINE(i, k + 1, size) {
            real* row = A + packed(i, 0);
            const real item = row[k] = scratch[i] * inverse;
            for (int j = k + 1; j <= i; ++j) row[j] = fma(-item, scratch[j], row[j]);
        }
        __syncwarp();
    }
    double log_det = 0;
    MINE(k, 0, size) log_det -= log(double(A[packed(k, k)]));
    return lane_sum<1, WARP>(log_det);
}

// Replaces b by inv(A) @ b.
INLINE void solve(const real* factors, int size, real* b) {
    for (int k = 0; k < size - 1; ++k) {
        MINE(i, k + 1, size) b[i] = fma(-factors[packed(i, k)], b[k], b[i]);
        __syncwarp();
    }
    MINE(i, 0, size) b[i] *= factors[packed(i, i)];
    __syncwarp();
    for (int i = size - 1; i > 0; --i) {
        MINE(j, 0, i) b[j] = fma(-factors[packed(i, j)], b[i], b[j]);
        __syncwarp();
    }
}

// Replaces the factors by inv(A), from the last column back.
INLINE void invert(real* A, int size, real* scratch) {
    for (int k = size - 2; k >= 0; --k) {
        MINE(i, k + 1, size) scratch[i] = -A[packed(i, k)];
        __syncwarp();
        real corner = 0;
        MINE(i, k + 1, size) {
            real item = 0;
            for (int j = k + 1; j < size; ++j) {
                item = fma(A[j < i ? packed(i, j) : packed(j, i)], scratch[j], item);
            }
            A[packed(i, k)] = item;
            corner = fma(item, scratch[i], corner);
        }
        corner = lane_sum<1, WARP>(corner);
        if (lane() == 0) A[packed(k, k)] += corner;
        __syncwarp();
    }
}
