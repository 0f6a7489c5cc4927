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

#ifdef __ARM_EABI__ /* these give the quotient in r0 and r1, and the remainder in r2 and r3 */
#define DIVMOD(name, divide) \
    __attribute__((naked)) void name(void) { \
        __asm__("push {r4-r8, lr}; mov r4, r0; mov r5, r1; mov r6, r2; mov r7, r3; bl " #divide \
                "; umull r2, r3, r0, r6; mla r3, r0, r7, r3; mla r3, r1, r6, r3" \
                "; subs r2, r4, r2; sbc r3, r5, r3; pop {r4-r8, pc}"); \
    }

DIVMOD(__aeabi_uldivmod, __udivdi3)
DIVMOD(__aeabi_ldivmod, __divdi3)
#endif
