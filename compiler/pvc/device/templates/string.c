/* <string.h> for programs and modules that link no C library. */
#include <stdint.h>
#include <string.h>

typedef uint32_t __attribute__((may_alias)) Word;

void *memcpy(void *to, const void *from, size_t bytes) {
    char *t = to;
    const char *f = from;
    if (((uintptr_t)t | (uintptr_t)f) % 4 == 0) {
#pragma unroll 4
        for (; bytes >= 4; bytes -= 4, t += 4, f += 4) *(Word *)t = *(const Word *)f;
    }
    while (bytes--) *t++ = *f++;
    return to;
}

void *memmove(void *to, const void *from, size_t bytes) {
    if ((uintptr_t)to - (uintptr_t)from >= bytes) return memcpy(to, from, bytes); /* ascends */
    while (bytes--) ((char *)to)[bytes] = ((const char *)from)[bytes];
    return to;
}

void *memset(void *to, int value, size_t bytes) {
    char *t = to;
    for (; bytes && (uintptr_t)t % 4; bytes--) *t++ = value;
#pragma unroll 4
    for (; bytes >= 4; bytes -= 4, t += 4) *(Word *)t = (uint8_t)value * 0x01010101u;
    while (bytes--) *t++ = value;
    return to;
}

int memcmp(const void *a, const void *b, size_t bytes) {
    for (const uint8_t *x = a, *y = b; bytes--; x++, y++)
        if (*x != *y) return *x - *y;
    return 0;
}

#ifdef __ARM_EABI__ /* the names that compilers for 32-bit Arm call, by the pointers' alignment */
#define ALIASES(name, ...) \
    void name##4(__VA_ARGS__) __attribute__((alias(#name))); \
    void name##8(__VA_ARGS__) __attribute__((alias(#name)));

void __aeabi_memcpy(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }
void __aeabi_memmove(void *to, const void *from, size_t bytes) { memmove(to, from, bytes); }
void __aeabi_memset(void *to, size_t bytes, int value) { memset(to, value, bytes); }
void __aeabi_memclr(void *to, size_t bytes) { memset(to, 0, bytes); }
ALIASES(__aeabi_memcpy, void *, const void *, size_t)
ALIASES(__aeabi_memmove, void *, const void *, size_t)
ALIASES(__aeabi_memset, void *, size_t, int)
ALIASES(__aeabi_memclr, void *, size_t)
#endif
