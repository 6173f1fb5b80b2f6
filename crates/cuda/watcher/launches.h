// Describes launches, with their kernels and their arguments.
#pragma once

#include "conversation.h"

namespace {

// How many captures are under way, in any thread.
std::atomic<int> captures;

// Work that is captured runs only when its graph is launched.
bool is_captured(Word stream)
{
    int state = 0;
    return captures > 0 && stream != 1 && DRIVER(cuStreamIsCapturing, stream, &state) == 0 && state != 0;
}

struct Launch {
    Word function;
    unsigned sizes[7];
    void **parameters, **extra;
    const unsigned *cluster = nullptr;
    bool is_cooperative = false, is_dependent = false;
};

// A handle is a function's or a kernel's, and the driver has a call for each.
void introduce(const Origin &origin, Word function)
{
    const char *name = nullptr;
    bool is_function = DRIVER(cuFuncGetName, &name, function) == 0;
    if (!is_function && DRIVER(cuKernelGetName, &name, function) != 0) name = nullptr;
    auto &sizes = introduced[function];
    for (Word offset, size; name && sizes.size() < 32768; sizes.push_back(size)) {
        if (is_function ? DRIVER(cuFuncGetParamInfo, function, sizes.size(), &offset, &size)
                        : DRIVER(cuKernelGetParamInfo, function, sizes.size(), &offset, &size))
            break;
    }
    auto image = image_of(function);
    Object details;
    details.add("function", function).add("symbol", name ? name : "").add("image", image ? image->number : 0);
    details.add("triton_cache", getenv("TRITON_CACHE_DIR")).add("has_sizes", !sizes.empty());
    Dl_info holder;
    details.add("library", image && dladdr(image->bytes.data(), &holder) ? holder.dli_fname : "");
    converse(origin, "Function", details, {nullptr, 0, function});
}

// The arguments come one by one, or packed in one buffer.
Object describe(const Origin &origin, const Launch &launch)
{
    constexpr Word BUFFER = 1, BUFFER_SIZE = 2;
    Guard guard(lock);
    if (!introduced.count(launch.function)) introduce(origin, launch.function);
    const auto &sizes = introduced[launch.function];
    List arguments;
    void *packed[3] = {};
    for (size_t at = 0; launch.parameters && at < sizes.size(); at++) arguments.add(hexadecimal(launch.parameters[at], sizes[at]));
    for (void **option = launch.extra; !sizes.empty() && !launch.parameters && option && option[0]; option += 2)
        if ((Word)option[0] <= BUFFER_SIZE) packed[(Word)option[0]] = option[1];
    bool is_packed = packed[BUFFER] && packed[BUFFER_SIZE];
    if (is_packed) arguments.add(hexadecimal(packed[BUFFER], *(size_t *)packed[BUFFER_SIZE]));
    Object fields;
    fields.add("function", launch.function).add("grid", List::of(launch.sizes, 3)).add("block", List::of(launch.sizes + 3, 3));
    fields.add("shared_bytes", launch.sizes[6]).add("arguments", arguments).add("is_packed", is_packed);
    if (launch.cluster && launch.cluster[0]) fields.add("cluster", List::of(launch.cluster, 3));
    return fields.add("is_cooperative", launch.is_cooperative).add("is_dependent", launch.is_dependent);
}

int watch_launch(Call &call, const Launch &launch, Word stream)
{
    if (!launch.function || is_captured(stream)) return call.make();
    Origin origin(call.name, Origin::ALWAYS);
    return converse(origin, "Launch", Object().add("launch", describe(origin, launch)).add("stream", stream), {&call, stream, 0});
}

int launch(Call &call)
{
    bool is_cooperative = call.is_named("Cooperative");
    Launch given{call.word[0], {}, (void **)call.word[9], is_cooperative ? nullptr : (void **)call.word[10]};
    for (int at = 0; at < 7; at++) given.sizes[at] = call.number(1 + at);
    given.is_cooperative = is_cooperative;
    return watch_launch(call, given, call.stream(call.word[8]));
}

// The members of CUlaunchAttributeID that change what a kernel does.
enum Attribute { COOPERATIVE = 2, CLUSTER_DIMENSION = 4, STREAM_SERIALIZATION = 6, PROGRAMMATIC_EVENT = 7, COMPLETION_EVENT = 12 };

int launch_with_attributes(Call &call)
{
    struct Config {
        unsigned sizes[7];
        Word stream;
        struct {
            Attribute id;
            alignas(8) unsigned value[16];
        } *attributes;
        unsigned count;
    };
    if (!call.word[0]) return call.make();
    const auto &config = call.at<Config>(0);
    Launch given{call.word[1], {}, (void **)call.word[2], (void **)call.word[3]};
    memcpy(given.sizes, config.sizes, sizeof given.sizes);
    Word stream = call.stream(config.stream), event = 0;
    for (auto each = config.attributes; each < config.attributes + config.count; each++) {
        if (each->id == COOPERATIVE) given.is_cooperative = each->value[0];
        if (each->id == CLUSTER_DIMENSION) given.cluster = each->value;
        if (each->id == STREAM_SERIALIZATION) given.is_dependent = each->value[0];
        if (each->id == PROGRAMMATIC_EVENT || each->id == COMPLETION_EVENT) memcpy(&event, each->value, sizeof event);
    }
    int status = watch_launch(call, given, stream);
    Object recorded = Object().add("EventRecorded", Object().add("event", event).add("stream", stream));
    if (event && !is_captured(stream)) Origin(call.name).tell("Order", recorded);
    return status;
}

int encode_tensor_map(Call &call)
{
    constexpr unsigned MOST_AXES = 5;
    if (int status = call.make()) return status;
    bool is_tiled = call.is_named("Tiled");
    unsigned rank = std::min(call.number(2), MOST_AXES + 1), next = is_tiled ? 7 : 10, corners = rank > 2 ? rank - 2 : 0;
    auto numbers = [&](int position, unsigned count) { return List::of((uint32_t *)call.word[position], count); };
    Object map;
    map.add("data_type", call.number(1)).add("address", call.word[3]).add("sizes", List::of((Word *)call.word[4], rank));
    map.add("strides", List::of((Word *)call.word[5], rank ? rank - 1 : 0)).add("steps", numbers(next, rank));
    map.add("modes", List().add(call.number(next + 1)).add(call.number(next + 2)).add(call.number(next + 3)).add(call.number(next + 4)));
    map.add("shape", is_tiled ? variant("Tiled", Object().add("sizes", numbers(6, rank)))
                              : variant("Im2col", Object().add("corners", List().add(numbers(6, corners)).add(numbers(7, corners)))
                                                      .add("channels", call.number(8)).add("pixels", call.number(9))));
    Call made = call;
    made.real = [](PARAMETERS) { return 0; };
    Object details = Object().add("map", map).add("bytes", hexadecimal((void *)call.word[0], 128));
    return converse(Origin(call.name, Origin::ALWAYS), "TensorMap", details, {&made, 0, 0});
}

}  // namespace
