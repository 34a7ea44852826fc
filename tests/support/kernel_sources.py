"""Small CUDA sources that two objects of one link can share."""

KERNEL = "template <class T> __global__ void kernel(T* p) { *p = 1; }\n"
VIRTUAL = (
    KERNEL + "struct Op { virtual void run() { kernel<int><<<1, 1>>>(nullptr); } };\nOp* NAME() { return new Op; }"
)
