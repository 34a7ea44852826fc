#include "helper.h"

#include <cstdio>
#include <cstdlib>

std::vector<int> shuffled(std::size_t count) {
    std::vector<int> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = i * 2654435761u % 1009;
    return values;
}

void require(bool matches) {
    if (matches) return;
    std::fputs("WRONG\n", stderr);
    std::_Exit(1);
}
