// octree DEPTH: uploads a complete octree and reads one node back through a kernel.
#include "../program.h"

__global__ void fetch_node(float4 *found, const float4 *nodes, int node)
{
    *found = nodes[node];
}

int main(int argc, char **argv)
{
    if (argc != 2) return 2;
    int node_count = 0;
    for (int level = std::atoi(argv[1]); level > 0; level--) node_count = 8 * node_count + 1;
    size_t bytes = node_count * sizeof(float4);

    float4 *nodes = new float4[node_count];
    for (int i = 0; i < node_count; i++) nodes[i] = make_float4(i, i + 0.25f, i + 0.5f, i + 0.75f);

    float4 *device_nodes, *device_found;
    CHECK(cudaMalloc(&device_nodes, bytes));
    CHECK(cudaMalloc(&device_found, sizeof(float4)));
#if ADDRESS_OF_POINTER
    CHECK(cudaMemcpy(device_nodes, &nodes, bytes, cudaMemcpyHostToDevice));
#else
    CHECK(cudaMemcpy(device_nodes, nodes, bytes, cudaMemcpyHostToDevice));
#endif

#if HOST_ARRAY_IN_KERNEL
    fetch_node<<<1, 1>>>(device_found, nodes, 2);
#else
    fetch_node<<<1, 1>>>(device_found, device_nodes, 2);
#endif
    CHECK(cudaGetLastError());
    float4 found;
    CHECK(cudaMemcpy(&found, device_found, sizeof found, cudaMemcpyDeviceToHost));
    std::printf("node 2: %g %g %g %g\n", found.x, found.y, found.z, found.w);

    CHECK(cudaFree(device_found));
    CHECK(cudaFree(device_nodes));
    delete[] nodes;
}
