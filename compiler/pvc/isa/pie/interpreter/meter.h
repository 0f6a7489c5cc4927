/* Meters calls, through the same two files as the QEMU plugin in device/templates/meter.c. */

/* The S3's cycle model: assumptions, never compared with a board. docs/esp32s3.md gives them. */
enum { TAKEN = 2, LATE = 1, DIVIDE = 12 };
enum { LINE = 32, WAYS = 8, CODE_SETS = 64, DATA_SETS = 128 }; /* 16 KiB and 32 KiB */

typedef struct { uint64_t instructions, stalls, misses; } Counts;

typedef struct Function {
    u32 start, depth;
    struct Function *caller;
    uint64_t calls;
    Counts at_entry, total;
} Function;

static FILE *meter_out;
static u32 function_count, late_registers, stack_top, stack_bytes, narrow_code_loads;
static Function *functions, *innermost;
static Counts now;
static u32 code_cache[CODE_SETS][WAYS], data_cache[DATA_SETS][WAYS];

static bool open_meter(void) {
    FILE *in = fopen("meter.in", "r");
    if (!in || fscanf(in, "%*u %" SCNu32, &function_count) != 1) return false;
    functions = calloc(function_count, sizeof *functions);
    for (u32 i = 0; i < function_count; i++)
        if (fscanf(in, "%" SCNu32, &functions[i].start) != 1) return false;
    fclose(in);
    return (meter_out = fopen("meter.out", "a"));
}

static inline void touch_flash(u32 (*cache)[WAYS], u32 sets, u32 address) {
    u32 line = address / LINE, *set = cache[line % sets], way = 0; /* most recently used first */
    while (way < WAYS - 1 && set[way] != line) way++;
    now.misses += set[way] != line;
    for (; way; way--) set[way] = set[way - 1];
    set[0] = line;
}

static void meter_load(u32 address, int bytes) {
    if (!innermost) return;
    if (address < RODATA) touch_flash(code_cache, CODE_SETS, address);
    else touch_flash(data_cache, DATA_SETS, address);
    narrow_code_loads += address < RODATA && bytes != 4;
}

static void report_and_reset(void) {
    fprintf(meter_out, "%" PRIu32 " %" PRIu32, stack_bytes, narrow_code_loads);
    for (Function *f = functions; f < functions + function_count; f++) {
        fprintf(meter_out, " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, f->calls,
                f->total.instructions, f->total.stalls, f->total.misses);
        *f = (Function){.start = f->start};
    }
    fputc('\n', meter_out);
    fflush(meter_out);
    memset(code_cache, 0, sizeof code_cache);
    memset(data_cache, 0, sizeof data_cache);
    stack_bytes = narrow_code_loads = 0;
}

/* Before an `entry` instruction. Only calls within the first function count. */
static void meter_entry(void) {
    for (Function *f = functions; f < functions + (innermost ? function_count : 1); f++) {
        if (f->start != pc) continue;
        if (!innermost) stack_top = a[1], divisions = 0;
        f->depth = depth, f->caller = innermost, f->at_entry = now;
        f->calls++;
        innermost = f;
    }
}

/* After each instruction. */
static inline void meter_instruction(const Instruction *in) {
    now.instructions++;
    now.stalls += (in->reads & late_registers ? LATE : 0) + (jumped ? TAKEN : 0) + DIVIDE * divisions;
    divisions = 0;
    late_registers = jumped ? 0 : in->late;
    touch_flash(code_cache, CODE_SETS, pc + in->size - 1);
    if (stack_top - a[1] > stack_bytes) stack_bytes = stack_top - a[1];
    if (depth != innermost->depth) return;
    innermost->total.instructions += now.instructions - innermost->at_entry.instructions;
    innermost->total.stalls += now.stalls - innermost->at_entry.stalls;
    innermost->total.misses += now.misses - innermost->at_entry.misses;
    if (!(innermost = innermost->caller)) report_and_reset();
}
