/* The vector instructions of instructions.tsv, and the decoding of every instruction. */

/* A vector mnemonic starts with what it computes. Its other parts name the lanes and the access. */
#define VECTORS(OP) \
    OP(ACCESS, "ee.vld. ee.vldbc. ee.vst. ee.ld. ee.st. ld.qr st.qr") OP(LDQA, "ee.ldqa.") \
    OP(RUR, "rur.") OP(WUR, "wur.") OP(ZERO, "ee.zero.") OP(MOVE, "mv.qr") \
    OP(GET, "ee.movi.32.a") OP(PUT, "ee.movi.32.q") OP(ZIP, "ee.vzip.") OP(UNZIP, "ee.vunzip.") \
    OP(DOT, "ee.vmulas.") OP(SCALE, "ee.vsmulas.") OP(SRCMB, "ee.srcmb.") OP(SRS, "ee.srs.") \
    OP(FUNNEL, "ee.src.q") OP(ADD, "ee.vadds.") OP(SUB, "ee.vsubs.") \
    OP(MUL, "ee.vmul.") OP(MAX, "ee.vmax.") OP(MIN, "ee.vmin.") OP(EQ, "ee.vcmp.eq.") \
    OP(LT, "ee.vcmp.lt.") OP(GT, "ee.vcmp.gt.") OP(AND, "ee.andq") OP(OR, "ee.orq") \
    OP(LEFT, "ee.vsl.") OP(RIGHT, "ee.vsr.") \
    OP(RELU, "ee.vrelu.") OP(PRELU, "ee.vprelu.")

#define NAME(name, ...) OP_##name,
#define TEXT(name, text, ...) text,
enum { SCALARS(NAME) VECTORS(NAME) OPS };
static const char *const OP_TEXT[] = {SCALARS(TEXT) VECTORS(TEXT)};

typedef struct {
    u32 word, reads, late;
    u8 op, size;
    /* The rest is for vector instructions. Operands are named as in instructions.tsv; NULL where absent. */
    u8 bits, bytes;                         /* of a lane, and of the memory access */
    bool is_signed, loads, stores, broadcasts, sets_sar_byte, qup, offset_only;
    i32 imm, step;
    Vector *u, *v, *x, *y, *z, *l, *h;
    u32 *as, *ad, *am, *an, *ar;
    u8 *state, *data;                       /* the special register named; what the access moves */
} Instruction;

static inline i64 get(const void *lanes, int bits, int index, bool is_signed) {
    const u8 *at = (const u8 *)lanes + bits * index / 8;
    uint64_t wide = 0;
    for (int byte = 0; 8 * byte < bits; byte++) wide |= (uint64_t)at[byte] << 8 * byte;
    wide = wide >> bits * index % 8 & ((1ULL << bits) - 1);
    return is_signed ? sign_extend(wide, bits) : (i64)wide;
}

static inline void set(void *lanes, int bits, int index, i64 value) {
    u8 *at = (u8 *)lanes + bits * index / 8;
    if (bits == 20) value = index % 2 ? (value & 0xFFFFF) << 4 | (at[0] & 15)
                                      : (value & 0xFFFFF) | (at[2] & 0xF0) << 16;
    for (int byte = 0; 8 * byte < bits; byte++) at[byte] = value >> 8 * byte;
}

/* A chip has been seen to depart from the manual where a shift pushes out all bits, or the sign. */
static i64 shift_right(i64 value, int bits, u32 count) {
    if (count >= (u32)bits) stop(SIGILL, "a vector shift of a whole lane, by", count);
    return value >> count;
}

static i64 shift_left(i64 value, u32 count) {
    if (count >= 32 || value * (1LL << count) != (i32)((u32)value << count))
        stop(SIGILL, "a vector shift that overflows, by", count);
    return (u32)value << count;
}

static u32 shift_operand(const Instruction *in) { return *in->an % (in->bits == 8 ? 32 : 64); }

static i64 lane_result(const Instruction *in, i64 x, i64 y) {
    switch (in->op) {
    case OP_MOVE: return x;
    case OP_ADD: return saturate(x + y, in->bits, true);
    case OP_SUB: return saturate(x - y, in->bits, true);
    case OP_MUL: return shift_right(x * y, 2 * in->bits, sar);
    case OP_MAX: return x > y ? x : y;
    case OP_MIN: return x < y ? x : y;
    case OP_EQ: return -(x == y);
    case OP_LT: return -(x < y);
    case OP_GT: return -(x > y);
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_LEFT: return shift_left(x, sar);
    case OP_RIGHT: return shift_right(x, 32, sar);
    case OP_RELU: y = sign_extend(*in->am, in->bits); /* fall through */
    default: return x > 0 ? x : shift_right(x * y, 2 * in->bits, shift_operand(in));
    }
}

/* The 16 bytes at `offset` in the pair `l`, `h`, with zeros on either side. */
static Vector window(const Instruction *in, int offset) {
    Vector row[] = {{{0}}, *in->l, *in->h, {{0}}}, result;
    memcpy(&result, (u8 *)row + 16 + offset, 16);
    return result;
}

static inline __attribute__((always_inline)) void compute(const Instruction *in, int bits) {
    int lanes = 128 / bits, wide = bits == 8 ? 20 : 40; /* a lane of QACC */
    bool sign = in->is_signed;
    Vector pair[2];
    i64 sum;
    switch (in->op) {
    case OP_ACCESS: case OP_LDQA: return;
    case OP_RUR: *in->ar = get(in->state, 32, 0, false); return;
    case OP_WUR: set(in->state, 32, 0, *in->an); return;
    case OP_GET: *in->ar = get(in->x, 32, in->imm, false); return;
    case OP_PUT: set(in->z, 32, in->imm, *in->an); return;
    case OP_ZERO:
        if (in->z) *in->z = (Vector){{0}};
        else memset(in->state, 0, in->state == qacc ? sizeof qacc : sizeof accx);
        return;
    case OP_DOT: case OP_SCALE:
        sum = get(accx, 40, 0, sign);
        if (in->state == accx && bits == 8) { /* most of a run, so it has a loop that vectorises */
            i32 products = 0;
            for (int i = 0; i < 16; i++) products += (int8_t)in->x->bytes[i] * (int8_t)in->y->bytes[i];
            set(accx, 40, 0, saturate(sum + products, 40, true));
            return;
        }
        for (int i = 0; i < lanes; i++) {
            int other = in->op == OP_SCALE ? in->imm : i;
            i64 product = get(in->x, bits, i, sign) * get(in->y, bits, other, sign);
            if (in->state == accx) sum += product;
            else set(qacc, wide, i, saturate(get(qacc, wide, i, sign) + product, wide, sign));
        }
        set(accx, 40, 0, saturate(sum, 40, sign));
        return;
    case OP_SRCMB:
        for (int i = 0; i < lanes; i++) {
            sum = shift_right(get(qacc, wide, i, true), wide, shift_operand(in));
            set(qacc, wide, i, sum);
            set(in->z, bits, i, saturate(sum, bits, true));
        }
        return;
    case OP_SRS:
        set(accx, 40, 0, sum = shift_right(get(accx, 40, 0, true), 40, shift_operand(in)));
        *in->ar = saturate(sum, 32, true);
        return;
    case OP_FUNNEL:
        if (!in->z) return; /* with a load it is the plain `qup` */
        pair[0] = window(in, *sar_byte);
        if (in->qup) *in->l = *in->h;
        *in->z = pair[0];
        return;
    case OP_ZIP: case OP_UNZIP:
        pair[0] = *in->l, pair[1] = *in->h;
        for (int i = 0; i < 2 * lanes; i++) {
            int from = in->op == OP_ZIP ? i % 2 * lanes + i / 2 : i % lanes * 2 + i / lanes;
            set(i < lanes ? in->l : in->h, bits, i % lanes, get(pair, bits, from, false));
        }
        return;
    default:
        for (int i = 0; i < lanes; i++) {
            i64 x = get(in->x ? in->x : in->z, bits, i, sign);
            set(in->z, bits, i, lane_result(in, x, in->y ? get(in->y, bits, i, sign) : 0));
        }
    }
}

static void run_vector(const Instruction *in) {
    u32 wanted = in->as ? *in->as + (in->offset_only ? in->imm : 0) : 0;
    u32 address = wanted & -in->bytes; /* The chip drops the low bits, and says nothing. */
    if ((in->loads || in->stores) && !in->sets_sar_byte && address != wanted)
        stop(SIGBUS, "a vector access that loses the low bits of", wanted);
    if (in->stores) memcpy(memory + address, in->data, in->bytes);

    if (in->bits == 8) compute(in, 8); /* A constant width makes this several times faster. */
    else if (in->bits == 16) compute(in, 16);
    else compute(in, 32);
    if (in->loads) {
        const u8 *from = readable(address, in->bytes);
        if (in->l) *in->l = window(in, *sar_byte);
        if (in->sets_sar_byte) *sar_byte = wanted;
        if (in->op == OP_LDQA)
            for (int i = 0; i < 128 / in->bits; i++)
                set(qacc, in->bits * 5 / 2, i, get(from, in->bits, i, in->is_signed));
        else
            for (int at = 0; at < (in->broadcasts ? 16 : 1); at += in->bytes)
                memcpy(in->data + at, from, in->bytes);
    }
    if (in->as) *in->as += in->ad ? *in->ad : (u32)in->step;
    memset(accx + 5, 0, 3);
    set(sar_byte, 32, 0, *sar_byte % 16);
}

/* Decoding, once for each address. */

__asm__(".section .rodata\nPIE_TABLE: .incbin \"instructions.tsv\"\n.byte 0\n.previous");
extern const char PIE_TABLE[];

static bool decode_scalar(Instruction *in, const char *pattern) {
    u32 mask = 0, match = 0, bit = 8 * in->size, reads = 0, late = 0;
    for (; *pattern && bit; pattern++) {
        if (*pattern == ' ') continue;
        u32 field = in->word >> --bit / 4 * 4 & 15;
        if (strchr("01", *pattern)) mask |= 1u << bit, match |= (u32)(*pattern - '0') << bit;
        if (strchr("rst", *pattern)) reads |= 1u << field;
        if (strchr("xy", *pattern)) reads |= M0 << ((field >> 2 & 1) + 2 * (*pattern == 'y'));
        if (strchr("LW", *pattern)) late = *pattern == 'L' ? 1u << field : (u32)M0 << field % 4;
    }
    in->reads = reads, in->late = late;
    return !*pattern && !bit && (in->word & mask) == match;
}

/* Whether `text` starts with one of the space-separated `prefixes`. */
static bool starts(const char *text, const char *prefixes) {
    for (size_t n; (n = strcspn(prefixes, " ")); prefixes += n + (prefixes[n] == ' '))
        if (!strncmp(text, prefixes, n)) return true;
    return false;
}

/* Reads a row's operands out of the word, and returns the bits that they take. */
static u32 decode_operands(Instruction *in, char *operands) {
    u32 taken = 0;
    for (char *role = strtok(operands, " "); role; role = strtok(NULL, " ")) {
        u32 value = 0, count = 0;
        for (char *at = strchr(role, ':'); at && *at; count++) {
            int bit = strtol(at + 1, &at, 10);
            value |= (in->word >> bit & 1) << count;
            taken |= 1u << bit;
        }
        Vector **vectors[] = {&in->u, &in->v, &in->x, &in->y, &in->z, &in->l, &in->h};
        u32 **scalars[] = {&in->as, &in->ad, &in->am, &in->an, &in->ar};
        if (*role == 'q') *vectors[strchr("uvxyzlh", role[1]) - "uvxyzlh"] = q + value;
        if (*role == 'a') *scalars[strchr("sdmnr", role[1]) - "sdmnr"] = a + value;
        if (*role == 's') in->imm = sign_extend(value, count) * atoi(role + 1);
        if (*role == 'u') in->imm = value * atoi(role + 1);
        if (strchr("qa", *role) && !strchr("uzr", role[1]))
            in->reads |= (*role == 'q' ? Q0 : 1) << value;
    }
    return taken;
}

static void decode_name(Instruction *in, const char *name) {
#define HAS(part) (strstr(name, part) != NULL)
    for (in->op = OP_ACCESS; !starts(name, OP_TEXT[in->op]);) in->op++;
    in->bits = HAS(".s8") || HAS(".u8") || HAS(".8") ? 8 : HAS("16") ? 16 : 32;
    in->is_signed = !HAS(".u8") && !HAS(".u16");
    in->loads = in->u || starts(name, "ee.ld");
    in->stores = in->v || starts(name, "ee.st.");
    in->broadcasts = HAS("ldbc"), in->sets_sar_byte = HAS("usar"), in->qup = HAS("qup");
    in->offset_only = HAS(".qr");
    in->state = HAS("accx") ? accx + 4 * HAS("accx_1") : HAS("sar_byte") ? sar_byte
              : HAS("qacc") || HAS("ldqa") ? qacc + 20 * HAS("qacc_h") + 16 * HAS(".h.32") : NULL;
    in->bytes = in->broadcasts ? in->bits / 8 : HAS(".h.32") ? 4
              : HAS(".64") || HAS("accx.ip") ? 8 : 16;
    in->data = in->u ? in->u->bytes : in->v ? in->v->bytes : in->state;
    if (HAS(".h.64")) in->data += 8;
    in->step = HAS(".incp") ? in->bytes : HAS(".ip") ? in->imm : 0;

    bool sums = in->op == OP_DOT || in->op == OP_SCALE;
    u32 accumulator = HAS("accx") ? ACCX : HAS("qacc") || HAS("ldqa") ? QACC : 0;
    if (in->u) in->late |= Q0 << (in->u - q);
    if (starts(name, "ee.vmul. ee.vrelu. ee.vprelu.")) in->late |= Q0 << (in->z - q);
    if (sums || in->loads) in->late |= accumulator;
    if (starts(name, "ee.sr ee.st. ee.ld.qacc rur.")) in->reads |= accumulator;
    if (in->op == OP_RELU) in->reads |= Q0 << (in->z - q);

    bool writes_pair = HAS("zip");
    if (in->u ? in->u == in->z || in->u == in->l
              : (writes_pair && in->l == in->h) || (in->qup && in->l == in->z))
        stop(SIGILL, "two results for one register in", in->word);
}

static Instruction *decode(void) {
    Instruction *in = malloc(sizeof *in);
    u8 size = memory[pc] % 16 < 8 ? 3 : memory[pc] % 16 < 14 ? 2 : 4;
    Instruction blank = {.size = size};
    memcpy(&blank.word, memory + pc, size);
    for (*in = blank; in->op < OP_ACCESS; in->op++)
        if (decode_scalar(in, OP_TEXT[in->op])) return in;
    for (const char *row = strchr(PIE_TABLE, '\n') + 1; *row; row = strchr(row, '\n') + 1) {
        char line[256] = "", name[64], operands[192] = "";
        u32 opcode;
        memcpy(line, row, strcspn(row, "\n"));
        sscanf(line, "%63s %*s %x %191[^\n]", name, &opcode, operands);
        if ((blank.word & opcode) != opcode) continue;
        *in = blank;
        if ((in->word & ~decode_operands(in, operands)) != opcode) continue;
        decode_name(in, name);
        return in;
    }
    stop(SIGILL, "unknown instruction", blank.word);
}
