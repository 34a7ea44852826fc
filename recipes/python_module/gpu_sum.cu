#include <Python.h>

__global__ void add_squares(unsigned long long* sum) { atomicAdd(sum, 1ull * blockIdx.x * blockIdx.x); }

static PyObject* squares(PyObject*, PyObject* argument) {
    long count = PyLong_AsLong(argument);
    if (count < 1) return PyErr_Occurred() ? nullptr : PyLong_FromLong(0);
    unsigned long long *device = nullptr, sum = 0;
    cudaError_t status = cudaMalloc(&device, sizeof sum);
    if (status == cudaSuccess) {
        cudaMemset(device, 0, sizeof sum);
        add_squares<<<count, 1>>>(device);
        cudaMemcpy(&sum, device, sizeof sum, cudaMemcpyDeviceToHost);
        status = cudaGetLastError();
        cudaFree(device);
    }
    if (status != cudaSuccess) return PyErr_Format(PyExc_RuntimeError, "CUDA: %s", cudaGetErrorString(status));
    return PyLong_FromUnsignedLongLong(sum);
}

static PyMethodDef methods[] = {{"squares", squares, METH_O, "The sum of the squares below n, from the GPU."}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "gpu_sum", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_gpu_sum() { return PyModule_Create(&module); }
