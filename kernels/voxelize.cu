// Blurs atoms into a grid that has one volume for each channel.
//
// Each thread gathers its own voxel. Scattering from a thread for each atom would need atomics, and the
// result would then depend on their order.

// The share of a Gaussian that falls into a voxel whose centre is `distance` from the atom, along one axis.
__device__ float axis_weight(float distance, float width)
{
    return 0.5f * (erff((distance + 0.5f) / width) - erff((distance - 0.5f) / width));
}

// grid:  [channels][size.z][size.y][size.x]; every element is written.
// atoms: x, y and z in voxels, then the channel, counted from 1. Channel 0 marks padding.
// Launch at least one thread for each element of `grid`.
__global__ void voxelize(float *__restrict__ grid, const float4 *__restrict__ atoms, int atom_count, int channels,
                         int3 size, float width, float radius)
{
    size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    size_t plane = size_t(size.x) * size.y;
    if (index >= plane * size.z * channels) return;

    int x = index % size.x;
    int y = index / size.x % size.y;
    int z = index / plane % size.z;
    int channel = index / (plane * size.z) + 1;

    float density = 0;
    for (int i = 0; i < atom_count; i++) {
        float4 atom = atoms[i];
        float dx = x - atom.x, dy = y - atom.y, dz = z - atom.z;
        if (int(atom.w) == channel && dx * dx + dy * dy + dz * dz <= radius * radius)
            density += axis_weight(dx, width) * axis_weight(dy, width) * axis_weight(dz, width);
    }
    grid[index] = density;
}
