#include <thrust/device_vector.h>
#include <thrust/transform.h>

#include <nvbench/nvbench.cuh>

#include "helper.h"

// nvcc accepts this lambda only with --extended-lambda.
void square_all(const thrust::device_vector<int>& input, thrust::device_vector<int>& output) {
    thrust::transform(input.begin(), input.end(), output.begin(), [] __host__ __device__(int x) { return x * x; });
}

static void square(nvbench::state& state) {
    auto values = shuffled(state.get_int64("Elements"));
    thrust::device_vector<int> input(values.begin(), values.end()), output(values.size());
    square_all(input, output);
    for (std::size_t i = 0; i < values.size(); i += 997) require(output[i] == values[i] * values[i]);
    state.exec(nvbench::exec_tag::sync, [&](nvbench::launch&) { square_all(input, output); });
}
NVBENCH_BENCH(square).add_int64_axis("Elements", {1 << 16}).set_timeout(1);
