// Finds the leaf that holds each point, in a complete octree over the unit cube.

// nodes:  breadth first. The children of node i are 8 * i + 1 to 8 * i + 8, in the order of the bits z, y, x.
// levels: 1 for a lone root; at most 11, which keeps the indices within an int.
// A point outside the cube gets the nearest leaf. Launch at least one thread for each point.
__global__ void octree_lookup(float4 *__restrict__ found, const float4 *__restrict__ nodes, int levels,
                              const float3 *__restrict__ points, int point_count)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= point_count) return;

    float3 point = points[index];
    int node = 0;
    for (int level = 1; level < levels; level++) {
        int x = point.x >= 0.5f, y = point.y >= 0.5f, z = point.z >= 0.5f;
        node = 8 * node + 1 + (4 * z + 2 * y + x);
        // Doubling and taking off 1 are exact inside the cube, so no point drifts across a boundary.
        point = make_float3(2 * point.x - x, 2 * point.y - y, 2 * point.z - z);
    }
    found[index] = nodes[node];
}
