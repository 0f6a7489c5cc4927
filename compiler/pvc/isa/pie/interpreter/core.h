/* The core's registers, its memory and its register windows. */

typedef uint8_t u8;
typedef uint32_t u32;
typedef int32_t i32;
typedef int64_t i64;

enum { RODATA = 0x01000000, RAM = 0x02000000 };                /* as in xtensa/link.ld */
enum { STACK_TOP = 0x40000000, STACK_BYTES = 8 << 20, PAGE = 4096 };

/* Sets of registers, for stalls: a0-a15 in bits 0-15, then q0-q7, m0-m3 and the accumulators. */
enum { Q0 = 1 << 16, M0 = 1 << 24, ACCX = 1 << 28, QACC = 1 << 29 };

typedef struct { u8 bytes[16]; } Vector;

static u8 *memory;
static u32 pc, next, a[16], sar, loop_begin, loop_end, loop_count, threadptr, call_size, m[4];
static u32 depth; /* of calls */
static uint64_t divisions;
static i64 mac16;
static bool jumped;
static Vector q[8];
static u8 qacc[40], accx[8], sar_byte[4];

_Noreturn static void stop(int signal_number, const char *why, u32 value) {
    dprintf(2, "at 0x%08x: %s 0x%x\n", pc, why, value);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    abort();
}

static i64 sign_extend(i64 value, int bits) {
    return (i64)((uint64_t)value << (64 - bits)) >> (64 - bits);
}

static i64 saturate(i64 value, int bits, bool is_signed) {
    i64 high = (1LL << (bits - is_signed)) - 1, low = is_signed ? ~high : 0;
    return value < low ? low : value > high ? high : value;
}

/* Memory. The host's page protection checks the accesses. */

static void meter_load(u32 address, int bytes);

static const u8 *readable(u32 address, int bytes) {
    if (address < RAM) meter_load(address, bytes);
    return memory + address;
}

static inline u32 load(u32 address, int bytes) {
    u32 value = 0;
    memcpy(&value, readable(address, bytes), bytes);
    return value;
}

static inline void store(u32 address, int bytes, u32 value) {
    memcpy(memory + address, &value, bytes);
}

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)context;
    stop(number, "bad address, or a write to constants:", (u8 *)info->si_addr - memory);
}

/* Register windows. Every call spills its caller to the stack, as a task switch may at any time,
 * so a frame that is too small for that fails here on each run. */

static u8 *extra_save_area(u32 caller_sp, u32 registers) {
    return memory + (u32)(load(caller_sp - 12, 4) - 4 * registers);
}

static void enter(u32 s, u32 frame) {
    u32 registers = call_size, sp = a[1] - frame;
    if (s != 1 || !registers) stop(SIGILL, "entry needs a1 and a windowed call: a", s);
    if (registers > 4) memcpy(extra_save_area(a[1], registers), a + 4, 4 * (registers - 4));
    memcpy(memory + (u32)(sp - 16), a, 16);
    memmove(a, a + registers, 4 * (16 - registers));
    memset(a + 16 - registers, 0xA5, 4 * registers);
    a[1] = sp;
    depth++;
}

static void jump(u32 address) { next = address, jumped = true; }

static void leave(void) {
    u32 registers = a[0] >> 30 << 2, sp = a[1];
    if (!registers) stop(SIGILL, "retw without a windowed call: a0 is", a[0]);
    jump((pc & 0xC0000000) | (a[0] & 0x3FFFFFFF));
    memmove(a + registers, a, 4 * (16 - registers));
    memcpy(a, memory + (u32)(sp - 16), 16);
    if (registers > 4) memcpy(a + 4, extra_save_area(a[1], registers), 4 * (registers - 4));
    depth--;
}

static void move_sp(u32 sp) {
    memmove(memory + (u32)(sp - 16), memory + (u32)(a[1] - 16), 16);
    a[1] = sp;
}

static void call(u32 address, u32 window) {
    a[call_size = 4 * window] = window << 30 | next;
    jump(address);
}
