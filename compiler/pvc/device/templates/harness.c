/* Drives one model, the same way on every core. The linker binds model_* to the model's names.
 *
 * Standard input starts with three lists of sizes: blocks, inputs and outputs. Then each set of
 * inputs is answered with the outputs and the bytes of stack that the run took.
 */
#include <stddef.h>
#include <stdint.h>

int read(int fd, void *data, size_t bytes);
int write(int fd, const void *data, size_t bytes);
void *_model_input(void *const blocks[], int index);
void _model_run(void *const blocks[]);
const void *_model_output(void *const blocks[], int index);

enum { STRAY_TENSOR = 66, WRITE_BEFORE_BLOCK, WRITE_PAST_BLOCK }; /* emulator.py explains them */
enum { PAINTED_STACK = 256 * 1024 };

typedef struct { uint32_t count, bytes[LONGEST_LIST]; } Sizes;

static Sizes block_sizes, input_sizes, output_sizes;
static void *blocks[LONGEST_LIST];

static int receive(void *data, size_t bytes) {
    for (int got; bytes; data = (char *)data + got, bytes -= got)
        if ((got = read(0, data, bytes)) <= 0) return 0;
    return 1;
}

static void send(const void *data, size_t bytes) {
    for (int put; bytes; data = (const char *)data + put, bytes -= put)
        if ((put = write(1, data, bytes)) <= 0) return;
}

static void receive_sizes(Sizes *sizes) {
    receive(&sizes->count, sizeof sizes->count);
    receive(sizes->bytes, sizes->count * sizeof *sizes->bytes);
}

static uint8_t garbage(uint32_t seed, uint32_t offset) {
    uint32_t mixed = (seed + offset) * 0x9E3779B1u;
    return (mixed ^ mixed >> 15) * 0x85EBCA6Bu >> 24;
}

static void fill(uint8_t *data, size_t bytes, uint32_t seed) {
    for (size_t i = 0; i < bytes; i++) data[i] = garbage(seed, i);
}

static int intact(const uint8_t *guard, uint32_t seed) {
    for (int i = 0; i < GUARD; i++)
        if (guard[i] != garbage(seed, i)) return 0;
    return 1;
}

static int inside_a_block(const void *data, size_t bytes) {
    for (uint32_t b = 0; b < block_sizes.count; b++) {
        uintptr_t offset = (uintptr_t)data - (uintptr_t)blocks[b];
        if (offset <= block_sizes.bytes[b] && bytes <= block_sizes.bytes[b] - offset) return 1;
    }
    return 0;
}

#if GUARD == 0 /* the address sanitizer's red zones stand in for guards, and hide the stack */
int posix_memalign(void **block, size_t alignment, size_t bytes);

static void *allocate(size_t bytes) {
    void *block;
    return posix_memalign(&block, 16, bytes) ? NULL : block;
}

static uint32_t run_and_measure_stack(void) {
    _model_run(blocks);
    return 0;
}
#else
static void *allocate(size_t bytes) { /* in falling order, and aligned to 16 bytes but not 32 */
    static char pool[POOL_BYTES], *end = pool + POOL_BYTES;
    char *block = (char *)(((uintptr_t)end - GUARD - bytes) & ~(uintptr_t)31) - 16;
    end = block - GUARD;
    return block;
}

__attribute__((noinline)) static uint32_t run_and_measure_stack(void) {
    const uint32_t paint = 0xC5A1D3B7;
    volatile uint32_t *top, *word;
#ifdef __XTENSA__ /* the 16 bytes under a1 are where our caller's registers spill */
    __asm__ volatile("addi %0, a1, -16" : "=r"(top));
#elif defined(__riscv)
    __asm__ volatile("mv %0, sp" : "=r"(top));
#else
    __asm__ volatile("mov %0, sp" : "=r"(top));
#endif
    volatile uint32_t *bottom = top - PAINTED_STACK / sizeof *top;
    for (word = bottom; word < top; word++) *word = paint;
    _model_run(blocks);
    for (word = bottom; word < top && *word == paint; word++) {}
    return (size_t)(top - word) * sizeof *top;
}
#endif

int main(void) {
    receive_sizes(&block_sizes);
    receive_sizes(&input_sizes);
    receive_sizes(&output_sizes);
    for (uint32_t b = 0; b < block_sizes.count; b++) blocks[b] = allocate(block_sizes.bytes[b]);
    for (uint32_t seed = 1;; seed += 0x01000193) {
        for (uint32_t b = 0; b < block_sizes.count; b++)
            fill((uint8_t *)blocks[b] - GUARD, block_sizes.bytes[b] + 2 * GUARD, seed + b);
        for (uint32_t i = 0; i < input_sizes.count; i++) {
            void *input = _model_input(blocks, i);
            if (!inside_a_block(input, input_sizes.bytes[i])) return STRAY_TENSOR;
            if (!receive(input, input_sizes.bytes[i])) return 0;
        }
        uint32_t stack = run_and_measure_stack();
        for (uint32_t b = 0; b < block_sizes.count; b++) {
            const uint8_t *block = blocks[b];
            uint32_t bytes = block_sizes.bytes[b];
            if (!intact(block - GUARD, seed + b)) return WRITE_BEFORE_BLOCK;
            if (!intact(block + bytes, seed + b + GUARD + bytes)) return WRITE_PAST_BLOCK;
        }
        for (uint32_t i = 0; i < output_sizes.count; i++) {
            const void *output = _model_output(blocks, i);
            if (!inside_a_block(output, output_sizes.bytes[i])) return STRAY_TENSOR;
            send(output, output_sizes.bytes[i]);
        }
        send(&stack, sizeof stack);
    }
}
