#include "harness.h"
#include "vector_ops.h"

int main(int argc, char** argv) {
    auto launch = [](const float* x, float* y, int n) { axpy(2, x, y, n); };
    return measure(argc, argv, "axpy", launch, [](float x) { return 2 * x; });
}
