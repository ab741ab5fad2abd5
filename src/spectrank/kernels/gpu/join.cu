// Sums each cut row's parts, in order. blockIdx.y picks a band of columns.
extern "C" __global__ void join(
    whole tasks, const whole* first_parts, const double* parts, whole width, double* sums
) {
    const whole cut = task(), item = whole(blockIdx.y) * WARP + lane();
    if (cut >= tasks || item >= width) return;
    double sum = 0;
    for (whole part = first_parts[cut]; part < first_parts[cut + 1]; ++part) {
        sum += parts[part * width + item];
    }
    sums[cut * width + item] = sum;
}
