// A voxeliser in two steps. Each macro puts back one mistake of the report.

struct Grid {
    int nx, ny, nz;
};

__device__ float axis_weight(float distance, float width)
{
    return 0.5f * (erff((distance + 0.5f) / width) - erff((distance - 0.5f) / width));
}

__device__ int flat_index(int x, int y, int z, Grid grid)
{
#if WRONG_EXTENTS
    return (z * grid.nz + y) * grid.ny + x;
#else
    return (z * grid.ny + y) * grid.nx + x;
#endif
}

// One thread for each atom, which fills that atom's own plane. Channel 0 is padding.
__global__ void blur(float *planes, const float4 *atoms, int atom_count, Grid grid, float width, float radius)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= atom_count || atoms[index].w == 0) return;

    float4 atom = atoms[index];
    float *plane = planes + index * grid.nx * grid.ny * grid.nz;
    for (int z = 0; z < grid.nz; z++)
        for (int y = 0; y < grid.ny; y++)
            for (int x = 0; x < grid.nx; x++) {
                float dx = x - atom.x, dy = y - atom.y, dz = z - atom.z;
                if (dx * dx + dy * dy + dz * dz > radius * radius) continue;
                plane[flat_index(x, y, z, grid)] = axis_weight(dx, width) * axis_weight(dy, width) * axis_weight(dz, width);
            }
}

// One thread for each atom and channel, which adds the atom's plane if the atom is of that channel.
__global__ void gather(float *out, const float *planes, const float4 *atoms, int atom_count, int channels, int voxels)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
#if CLAMP_SPARE_THREADS
    index = min(index, atom_count * channels - 1);
#else
    if (index >= atom_count * channels) return;
#endif
    int atom = index / channels, channel = index % channels;
    float share = atoms[atom].w == channel + 1;
    for (int voxel = 0; voxel < voxels; voxel++) {
#if PLAIN_SUM
        out[channel * voxels + voxel] += share * planes[atom * voxels + voxel];
#else
        atomicAdd(&out[channel * voxels + voxel], share * planes[atom * voxels + voxel]);
#endif
    }
}
