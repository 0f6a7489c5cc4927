/* 64-bit division for 32-bit cores, where no support library is linked. */
#include <stdint.h>

uint64_t __udivdi3(uint64_t a, uint64_t b) {
    if ((a | b) >> 32 == 0) return (uint32_t)a / (uint32_t)b;
    uint64_t quotient = 0;
    for (int bit = 63; bit >= 0; bit--) {
        if (a >> bit < b) continue;
        a -= b << bit;
        quotient |= 1ULL << bit;
    }
    return quotient;
}

int64_t __divdi3(int64_t a, int64_t b) {
    uint64_t quotient = __udivdi3(a < 0 ? -(uint64_t)a : a, b < 0 ? -(uint64_t)b : b);
    return (a < 0) != (b < 0) ? -quotient : quotient;
}

uint64_t __umoddi3(uint64_t a, uint64_t b) { return a - __udivdi3(a, b) * b; }

int64_t __moddi3(int64_t a, int64_t b) { return a - __divdi3(a, b) * b; }

#ifdef __ARM_EABI__ /* a vector comes back in r0 to r3, which is where these two give their results */
typedef uint64_t QuotientAndRemainder __attribute__((vector_size(16)));

QuotientAndRemainder __aeabi_uldivmod(uint64_t a, uint64_t b) {
    const uint64_t quotient = __udivdi3(a, b);
    return (QuotientAndRemainder){quotient, a - quotient * b};
}

QuotientAndRemainder __aeabi_ldivmod(int64_t a, int64_t b) {
    const int64_t quotient = __divdi3(a, b);
    return (QuotientAndRemainder){quotient, a - quotient * b};
}
#endif
