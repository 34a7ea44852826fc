#include <thrust/device_vector.h>
#include <thrust/reduce.h>

#include <numeric>
#include <nvbench/nvbench.cuh>

#include "helper.h"

static void sum(nvbench::state& state) {
    auto values = shuffled(state.get_int64("Elements"));
    thrust::device_vector<int> input(values.begin(), values.end());
    require(thrust::reduce(input.begin(), input.end()) == std::accumulate(values.begin(), values.end(), 0));
    state.exec(nvbench::exec_tag::sync, [&](nvbench::launch&) {
        volatile int result = thrust::reduce(input.begin(), input.end());
        static_cast<void>(result);
    });
}
NVBENCH_BENCH(sum).add_int64_axis("Elements", {1 << 16}).set_timeout(1);
