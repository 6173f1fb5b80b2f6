// Follows the first source of a case that calls host functions. An argument converts to whatever the function takes,
// and each conversion leaves a symbol that names the type, which is how the harness learns the signature.
#undef main
#include <cstring>
#include <cuda_runtime_api.h>
#include <type_traits>

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace warpcheck {

template <int call, int position, int bytes, int is_struct, typename WarpcheckParameter>
__attribute__((used)) void parameter() {}

template <int call, int position, typename Pointer>
struct Argument {
    const void *bytes;

    // A buffer's own type, for a function that is overloaded or deduces its template arguments.
    typedef typename std::conditional<std::is_void<Pointer>::value, Argument, Pointer>::type Typed;
    Typed typed() const { return *this; }

    template <typename WarpcheckParameter>
    operator WarpcheckParameter() const
    {
        typedef typename std::remove_cv<WarpcheckParameter>::type Plain;
        static_assert(std::is_trivially_copyable<Plain>::value, "a case can pass only numbers, pointers and plain structs");
        parameter<call, position, sizeof(WarpcheckParameter), std::is_class<Plain>::value, Plain>();
        alignas(Plain) char copy[sizeof(WarpcheckParameter)];
        std::memcpy(copy, bytes, sizeof copy);
        return *reinterpret_cast<Plain *>(copy);
    }
};

// `(f(), Status{})` holds what `f` returns if that is a cudaError_t, and otherwise 0.
struct Status {
    int code;
};
inline Status operator,(cudaError_t code, Status) { return Status{code}; }

}  // namespace warpcheck

#define WARPCHECK_CALLER(number, ...)                                                             \
    template <typename... A>                                                                      \
    static auto warpcheck_call_##number(int, A... a) -> decltype(void(__VA_ARGS__(a...)), int())  \
    {                                                                                             \
        return (__VA_ARGS__(a...), warpcheck::Status{}).code;                                     \
    }                                                                                             \
    template <typename... A>                                                                      \
    static int warpcheck_call_##number(long, A... a)                                              \
    {                                                                                             \
        return (__VA_ARGS__(a.typed()...), warpcheck::Status{}).code;                             \
    }

extern "C" int warpcheck_serve(int (*)(int, void **));
