#pragma once

#include <cstddef>
#include <vector>

// The same small numbers on every run, in no order.
std::vector<int> shuffled(std::size_t count);

// Ends the program if a result differs from the CPU's. nvbench would catch an exception and carry on.
void require(bool matches);
