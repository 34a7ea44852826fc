#include "harness.h"
#include "vector_ops.h"

int main(int argc, char** argv) { return measure(argc, argv, "square", square, [](float x) { return x * x; }); }
