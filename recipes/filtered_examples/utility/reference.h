#pragma once

#include <vector>

#include "dtype_config.h"

// Small whole numbers, which every dtype holds exactly.
std::vector<float> sample(int count, int seed);

// The product of two square matrices in row order, on the CPU.
std::vector<float> multiply(const std::vector<float>& a, const std::vector<float>& b, int side);

// Prints the verdict and returns the exit status.
int compare(const std::vector<float>& found, const std::vector<float>& expected);
