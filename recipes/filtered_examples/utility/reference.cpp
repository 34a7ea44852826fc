#include "reference.h"

#include <cstdio>

std::vector<float> sample(int count, int seed) {
    std::vector<float> values(count);
    for (int i = 0; i < count; ++i) values[i] = (i * 5 + seed) % 7 - 3;
    return values;
}

std::vector<float> multiply(const std::vector<float>& a, const std::vector<float>& b, int side) {
    std::vector<float> c(side * side);
    for (int i = 0; i < side * side; ++i)
        for (int k = 0; k < side; ++k) c[i] += a[i / side * side + k] * b[k * side + i % side];
    return c;
}

int compare(const std::vector<float>& found, const std::vector<float>& expected) {
    std::puts(found == expected ? "ok" : "WRONG");
    return found != expected;
}
