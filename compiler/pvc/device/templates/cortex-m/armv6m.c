/* The arithmetic that a Cortex-M0+ lacks, where no support library is linked. */
#include <stdint.h>

typedef union { uint64_t whole; struct { uint32_t low, high; }; } Halves;

/* The quotient and the remainder. */
uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) {
    uint32_t quotient = 0, bit = 1;
    while (b <= a >> 1) b <<= 1, bit <<= 1;
    for (; bit; b >>= 1, bit >>= 1)
        if (a >= b) a -= b, quotient |= bit;
    return (Halves){.low = quotient, .high = a}.whole;
}

uint64_t __aeabi_idivmod(int32_t a, int32_t b) {
    const Halves found = {__aeabi_uidivmod(a < 0 ? -(uint32_t)a : a, b < 0 ? -(uint32_t)b : b)};
    return (Halves){.low = (a ^ b) < 0 ? -found.low : found.low, .high = a < 0 ? -found.high : found.high}.whole;
}

uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) { return (uint32_t)__aeabi_uidivmod(a, b); }
int32_t __aeabi_idiv(int32_t a, int32_t b) { return (int32_t)__aeabi_idivmod(a, b); }

uint64_t __aeabi_lmul(uint64_t left, uint64_t right) {
    const Halves a = {left}, b = {right};
    const uint32_t a0 = (uint16_t)a.low, a1 = a.low >> 16, b0 = (uint16_t)b.low, b1 = b.low >> 16;
    const uint32_t middle = a1 * b0 + (a0 * b0 >> 16);
    const uint32_t carried = a1 * b1 + (middle >> 16) + (((uint16_t)middle + a0 * b1) >> 16);
    return (Halves){.low = a.low * b.low, .high = carried + a.high * b.low + a.low * b.high}.whole;
}

uint64_t __aeabi_llsl(uint64_t value, int bits) {
    const Halves a = {value};
    if (bits >= 32) return (Halves){.low = 0, .high = a.low << (bits - 32)}.whole;
    return (Halves){.low = a.low << bits, .high = a.high << bits | a.low >> 1 >> (31 - bits)}.whole;
}

uint64_t __aeabi_llsr(uint64_t value, int bits) {
    const Halves a = {value};
    if (bits >= 32) return a.high >> (bits - 32);
    return (Halves){.low = a.low >> bits | a.high << 1 << (31 - bits), .high = a.high >> bits}.whole;
}

int64_t __aeabi_lasr(int64_t value, int bits) {
    return value < 0 ? ~__aeabi_llsr(~value, bits) : __aeabi_llsr(value, bits);
}

int __clzsi2(uint32_t value) {
    int zeros = 32;
    for (int bits = 16; bits; bits >>= 1)
        if (value >> bits) value >>= bits, zeros -= bits;
    return zeros - value;
}
