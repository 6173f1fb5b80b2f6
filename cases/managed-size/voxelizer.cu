// voxelizer ATOMS CHANNELS NX NY NZ BLOCK: writes the blurred atoms to grid.npy.
#include "../program.h"
#include "kernels.cuh"

#if SILENT_CHECK
// What the reporter's helper came to outside debug builds.
#undef CHECK
#define CHECK(call) (call)
#endif

float *allocate_floats(size_t count)
{
    float *values;
#if SIZEOF_TWICE
    size_t bytes = count * sizeof(float);
    CHECK(cudaMallocManaged(&values, bytes * sizeof(float)));
#elif NO_SIZEOF
    size_t bytes = count;
    CHECK(cudaMallocManaged(&values, bytes));
#else
    size_t bytes = count * sizeof(float);
    CHECK(cudaMallocManaged(&values, bytes));
#endif
    CHECK(cudaMemset(values, 0, bytes));
    return values;
}

int main(int argc, char **argv)
{
    if (argc != 7) return 2;
    int atom_count = std::atoi(argv[1]), channels = std::atoi(argv[2]), block = std::atoi(argv[6]);
    Grid grid = {std::atoi(argv[3]), std::atoi(argv[4]), std::atoi(argv[5])};
    int voxels = grid.nx * grid.ny * grid.nz;

    // Every other atom is padding. Of three, that leaves the reported one: (1, 1, 1) in channel 1.
    float4 *atoms;
    CHECK(cudaMallocManaged(&atoms, atom_count * sizeof(float4)));
    for (int i = 0; i < atom_count; i++)
        atoms[i] = make_float4(i % grid.nx, i % grid.ny, i % grid.nz, i % 2 ? i / 2 % channels + 1 : 0);

    float *planes = allocate_floats(atom_count * voxels);
    float *out = allocate_floats(channels * voxels);
    blur<<<(atom_count + block - 1) / block, block>>>(planes, atoms, atom_count, grid, 2.0f, 2.0f);
    CHECK(cudaGetLastError());
    gather<<<(atom_count * channels + block - 1) / block, block>>>(out, planes, atoms, atom_count, channels, voxels);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());

    save_npy("grid.npy", out, {channels, grid.nz, grid.ny, grid.nx});
    CHECK(cudaFree(out));
    CHECK(cudaFree(planes));
    CHECK(cudaFree(atoms));
}
