// The program's end of the socket to warpcheck's CUDA runtime. `src/program/socket.rs` is the other end.
//
// A packet is an entry of the table, some words and the caller's stack. The runtime answers with requests, of which
// the last returns. The program is built under AddressSanitizer, unless this is its shared library. This file never is.
#pragma once

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <initializer_list>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#ifdef WARPCHECK_SHARED
#define __asan_poison_memory_region(...) (void)0
#define __asan_unpoison_memory_region(...) (void)0
#else
#include <sanitizer/asan_interface.h>
#endif

namespace {

struct Word {
    uint64_t bits;
    Word() = default;
    template <typename T> Word(T value) : bits((uint64_t)value) {}
};

enum Request : uint64_t { RETURN, READ, WRITE, LOCATE, MAP, UNMAP, FILL, FILL_MAPPED, POISON, UNPOISON, PRINT, REMIND, EXPECT, LEND };

// A request's three operands are an address, a length and a detail. The first two of RETURN are the results.
struct Answer {
    uint64_t first, second;
};

constexpr size_t MOST_WORDS = 32, MOST_FRAMES = 128, NAME_BYTES = 64, PAGE = 4096;

int socket_number = -1;
bool is_forked;
pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
thread_local bool is_talking;
// Any call may change which accesses the runtime wants to hear of.
volatile uint64_t calls_made;

// System calls are made directly, since the sanitizer would check the buffers.
void transfer(long direction, const void *bytes, size_t length)
{
    for (const char *at = (const char *)bytes; length > 0;) {
        long done = syscall(direction, socket_number, at, length);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) _exit(125);
        at += done, length -= done;
    }
}

// A bad address kills the program here, as it would inside the real runtime.
void touch(uint64_t address, uint64_t length, bool writes)
{
    for (uint64_t at = address; at - address < length; at = (at / PAGE + 1) * PAGE) {
        if (writes) __atomic_fetch_or((volatile char *)at, 0, __ATOMIC_RELAXED);
        else (void)*(volatile char *)at;
    }
}

void locate(uint64_t address)
{
    struct {
        char region[16], name[NAME_BYTES];
        uint64_t start, length, poison, is_mapped;
        void *allocated_by[16];
    } found = {};
#ifdef WARPCHECK_SHARED
    found.is_mapped = syscall(SYS_msync, address / PAGE * PAGE, 1, MS_ASYNC) == 0;
#else
    // The sanitizer has no shadow for the addresses between these, and nothing of the program is there.
    if (address < 0x7fff8000 || address - 0x500000000000 < 0x300000000000) {
        const char *region =
            __asan_locate_address((void *)address, found.name, NAME_BYTES, (void **)&found.start, &found.length);
        strncpy(found.region, region ? region : "", sizeof found.region - 1);
        size_t scale, offset;
        __asan_get_shadow_mapping(&scale, &offset);
        // The shadow byte tells why the address is poisoned.
        if (__asan_address_is_poisoned((void *)address)) found.poison = *(uint8_t *)((address >> scale) + offset);
        found.is_mapped = syscall(SYS_msync, address / PAGE * PAGE, 1, MS_ASYNC) == 0;
        int thread;
        if (strcmp(found.region, "heap") == 0) __asan_get_alloc_stack((void *)address, found.allocated_by, 16, &thread);
    }
#endif
    transfer(SYS_write, &found, sizeof found);
}

// A poisoned page follows the memory, and nothing is before it.
size_t with_guard(size_t length) { return (length + 2 * PAGE - 1) / PAGE * PAGE; }

void map(uint64_t address, uint64_t length)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    uint64_t is_done = mmap((void *)address, with_guard(length), PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED;
    if (is_done) __asan_poison_memory_region((void *)(address + length), with_guard(length) - length);
    transfer(SYS_write, &is_done, sizeof is_done);
}

// The stores are volatile, since a call of memset would be checked.
void fill(uint64_t start, uint64_t end, uint32_t word)
{
    for (uint64_t at = start; at < end;) {
        if (at % 8 == 0 && end - at >= 8) *(volatile uint64_t *)at = word * 0x100000001, at += 8;
        else *(volatile uint8_t *)at = word >> at % 4 * 8, at++;
    }
}

// In memory that `map` has made, whole tiles become private views of one file that holds the pattern. So they cost
// nothing until they are touched.
void fill_mapped(uint64_t start, uint64_t end, uint32_t word)
{
    constexpr uint64_t TILE = 4 << 20;
    uint64_t at = (start + PAGE - 1) / PAGE * PAGE;
    int file = end >= at + 4 * TILE ? memfd_create("pattern", MFD_CLOEXEC) : -1;
    if (file < 0) return fill(start, end, word);
    fill(start, at, word);
    uint32_t page[PAGE / 4];
    for (uint32_t &each : page) each = word;
    uint64_t written = 0;
    while (written < TILE && syscall(SYS_write, file, page, PAGE) == PAGE) written += PAGE;
    long flags = MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED, access = PROT_READ | PROT_WRITE;
    while (written == TILE && end - at >= TILE && syscall(SYS_mmap, at, TILE, access, flags, (long)file, 0l) != -1) at += TILE;
    close(file);
    fill(at, end, word);
}

void print(uint64_t length)
{
    for (char piece[4096]; length > 0;) {
        size_t taken = length < sizeof piece ? length : sizeof piece;
        transfer(SYS_read, piece, taken);
        fwrite_unlocked(piece, 1, taken, stdout);
        length -= taken;
    }
}

void set_reminder(uint64_t milliseconds);
void expect_function();
void attach();

Answer obey()
{
    for (;;) {
        uint64_t request[4];
        transfer(SYS_read, request, sizeof request);
        uint64_t address = request[1], length = request[2];
        void *bytes = (void *)address;
        switch (request[0]) {
        case READ: touch(address, length, false), transfer(SYS_write, bytes, length); break;
        case WRITE: touch(address, length, true), transfer(SYS_read, bytes, length); break;
        case LOCATE: locate(address); break;
        case MAP: map(address, length); break;
        case FILL: fill(address, address + length, request[3]); break;
        case FILL_MAPPED: fill_mapped(address, address + length, request[3]); break;
        case UNMAP: __asan_unpoison_memory_region(bytes, with_guard(length)), munmap(bytes, with_guard(length)); break;
        case POISON: __asan_poison_memory_region(bytes, length); break;
        case UNPOISON: __asan_unpoison_memory_region(bytes, length); break;
        case PRINT: print(length); break;
        case REMIND: set_reminder(request[3]); break;
        case EXPECT: expect_function(); break;
        case LEND: bytes = calloc(length, 1), transfer(SYS_write, &bytes, sizeof bytes); break;
        default: return {request[1], request[2]};
        }
    }
}

struct Packet {
    uint64_t entry, has_stream_per_thread, is_forked, thread, frame_count, words[MOST_WORDS], frames[MOST_FRAMES];
};

_Unwind_Reason_Code add_frame(_Unwind_Context *context, void *to)
{
    Packet &packet = *(Packet *)to;
    int is_exact = 0;
    uint64_t address = _Unwind_GetIPInfo(context, &is_exact);
    packet.frames[packet.frame_count++] = address - !is_exact;
    return packet.frame_count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

Answer ask(uint64_t entry, bool has_stream_per_thread, std::initializer_list<Word> words)
{
    int saved = errno;
    is_talking = true;
    Packet packet = {entry, has_stream_per_thread, is_forked, (uint64_t)pthread_self()};
    memcpy(packet.words, words.begin(), words.size() * sizeof(Word));
    _Unwind_Backtrace(add_frame, &packet);
    if (is_forked) transfer(SYS_write, &packet, sizeof packet), _exit(125);

    pthread_mutex_lock(&turn);
#ifdef WARPCHECK_SHARED
    if (socket_number < 0) attach();
#endif
    transfer(SYS_write, &packet, sizeof packet);
    Answer answer = obey();
    pthread_mutex_unlock(&turn);
    is_talking = false;
    errno = saved;
    return answer;
}

// For what happens to the program, as opposed to what it calls.
Answer tell(uint64_t entry, std::initializer_list<Word> words)
{
    return is_talking || is_forked ? Answer{} : ask(entry, false, words);
}

}  // namespace
