/* The LX7's integer instructions, and MAC16. */

static void system_call(void) { /* Linux's numbers: read, write, exit, exit_group */
    if (a[2] == 12) a[2] = read(a[6], memory + a[3], a[4]);
    else if (a[2] == 13) a[2] = write(a[6], memory + a[3], a[4]);
    else if (a[2] == 118 || a[2] == 119) exit(a[6]);
    else stop(SIGILL, "unknown system call", a[2]);
}

static u32 read_special(u32 number) {
    if (number == 3) return sar;
    if (number == 16) return mac16;
    if (number == 17) return mac16 >> 32;
    if (number / 4 == 8) return m[number % 4];
    stop(SIGILL, "unknown special register", number);
}

static u32 swap_special(u32 number, u32 value) {
    u32 old = read_special(number);
    if (number == 3) sar = value & 63;
    else if (number == 16) mac16 += (i64)value - old;
    else if (number == 17) mac16 = (int8_t)value * (1LL << 32) + (u32)mac16;
    else m[number % 4] = value;
    return old;
}

static void multiply16(u32 word, u32 x, u32 y) {
    x >>= word >> 16 & 1 ? 16 : 0;
    y >>= word >> 17 & 1 ? 16 : 0;
    i64 product = (int16_t)x * (int16_t)y, natural = (i64)(uint16_t)x * (uint16_t)y;
    i64 results[] = {natural, product, mac16 + product, mac16 - product};
    mac16 = sign_extend(results[word >> 18 & 3], 40);
}

static void load16(u32 word, u32 *address) {
    *address += word >> 20 & 1 ? -4 : 4;
    if (*address % 4) stop(SIGBUS, "unaligned MAC16 load from", *address);
    m[word >> 12 & 3] = load(*address, 4);
}

static void begin_loop(u32 count, u32 end, bool skip) {
    loop_begin = next, loop_end = end, loop_count = count - 1;
    if (skip) jump(end);
}

static i64 divisor(i64 value) {
    if (!value) stop(SIGFPE, "division by", 0);
    divisions++;
    return value;
}

static u32 leading_zeros(u32 value) { return value ? __builtin_clz(value) : 32; }

static const i32 SIGNED_BOUND[] = {-1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 128, 256};

#define R a[r]
#define S a[s]
#define T a[t]
#define MX m[r >> 2 & 1]
#define MY m[2 + (t >> 2 & 1)]
#define BIT(n) (w >> (n) & 1)
#define U8 (w >> 16)
#define S8 ((int8_t)U8)
#define S18 sign_extend(w >> 6, 18)
#define EXTUI_MASK ~(~1u << (w >> 20))
#define LITERAL ((pc + 3 + 4 * (w >> 8) - (1 << 18)) & ~3)
#define UNSIGNED_BOUND (r < 2 ? 32768u << r : (u32)SIGNED_BOUND[r])
#define BRANCH(condition, offset) if (condition) jump(pc + 4 + (offset))
#define IF(condition) BRANCH(condition, S8)
#define IF_FAR(condition) BRANCH(condition, sign_extend(w >> 12, 12))
#define IF_NEAR(condition) BRANCH(condition, (t & 3) << 4 | r)

/* Bits run from the highest. `r s t` are registers that are read, `x y` MAC16 operands, `L` and
 * `W` a register and a MAC16 operand that are ready one cycle late; `.` is any other field. */
#define SCALARS(OP) \
    OP(ret,     "0000 0000 0000 0000 1000 0000", jump(a[0])) \
    OP(retw,    "0000 0000 0000 0000 1001 0000", leave()) \
    OP(jx,      "0000 0000 0000 ssss 1010 0000", jump(S)) \
    OP(callx,   "0000 0000 0000 ssss 11.. 0000", call(S, t & 3)) \
    OP(movsp,   "0000 0000 0001 ssss 0001 0000", move_sp(S)) \
    OP(memw,    "0000 0000 0010 0000 1100 0000", ) \
    OP(nop,     "0000 0000 0010 0000 1111 0000", ) \
    OP(syscall, "0000 0000 0101 0000 0000 0000", system_call()) \
    OP(and,     "0001 0000 .... ssss tttt 0000", R = S & T) \
    OP(or,      "0010 0000 .... ssss tttt 0000", R = S | T) \
    OP(xor,     "0011 0000 .... ssss tttt 0000", R = S ^ T) \
    OP(ssr,     "0100 0000 0000 ssss 0000 0000", sar = S & 31) \
    OP(ssl,     "0100 0000 0001 ssss 0000 0000", sar = 32 - (S & 31)) \
    OP(ssa8l,   "0100 0000 0010 ssss 0000 0000", sar = S % 4 * 8) \
    OP(ssa8b,   "0100 0000 0011 ssss 0000 0000", sar = 32 - S % 4 * 8) \
    OP(ssai,    "0100 0000 0100 .... 000. 0000", sar = t << 4 | s) \
    OP(nsa,     "0100 0000 1110 ssss .... 0000", T = leading_zeros((i32)S < 0 ? ~S : S) - 1) \
    OP(nsau,    "0100 0000 1111 ssss .... 0000", T = leading_zeros(S)) \
    OP(neg,     "0110 0000 .... 0000 tttt 0000", R = -T) \
    OP(abs,     "0110 0000 .... 0001 tttt 0000", R = (i32)T < 0 ? -T : T) \
    OP(addx,    "10.. 0000 .... ssss tttt 0000", R = (S << (w >> 20 & 3)) + T) \
    OP(subx,    "11.. 0000 .... ssss tttt 0000", R = (S << (w >> 20 & 3)) - T) \
    OP(slli,    "000. 0001 .... ssss .... 0000", R = S << (-(BIT(20) << 4 | t) & 31)) \
    OP(srai,    "001. 0001 .... .... tttt 0000", R = (i32)T >> (BIT(20) << 4 | s)) \
    OP(srli,    "0100 0001 .... .... tttt 0000", R = T >> s) \
    OP(xsr,     "0110 0001 .... .... tttt 0000", T = swap_special(r << 4 | s, T)) \
    OP(src,     "1000 0001 .... ssss tttt 0000", R = ((uint64_t)S << 32 | T) >> sar) \
    OP(srl,     "1001 0001 .... 0000 tttt 0000", R = (uint64_t)T >> sar) \
    OP(sll,     "1010 0001 .... ssss 0000 0000", R = (uint64_t)S << 32 >> sar) \
    OP(sra,     "1011 0001 .... 0000 tttt 0000", R = (i64)(i32)T >> sar) \
    OP(mul16u,  "1100 0001 LLLL ssss tttt 0000", R = (S & 0xFFFF) * (T & 0xFFFF)) \
    OP(mul16s,  "1101 0001 LLLL ssss tttt 0000", R = (int16_t)S * (int16_t)T) \
    OP(saltu,   "0110 0010 .... ssss tttt 0000", R = S < T) \
    OP(salt,    "0111 0010 .... ssss tttt 0000", R = (i32)S < (i32)T) \
    OP(mull,    "1000 0010 LLLL ssss tttt 0000", R = S * T) \
    OP(muluh,   "1010 0010 LLLL ssss tttt 0000", R = (uint64_t)S * T >> 32) \
    OP(mulsh,   "1011 0010 LLLL ssss tttt 0000", R = (i64)(i32)S * (i32)T >> 32) \
    OP(quou,    "1100 0010 .... ssss tttt 0000", R = S / divisor(T)) \
    OP(quos,    "1101 0010 .... ssss tttt 0000", R = (i32)S / divisor((i32)T)) \
    OP(remu,    "1110 0010 .... ssss tttt 0000", R = S % divisor(T)) \
    OP(rems,    "1111 0010 .... ssss tttt 0000", R = (i32)S % divisor((i32)T)) \
    OP(rsr,     "0000 0011 .... .... LLLL 0000", T = read_special(r << 4 | s)) \
    OP(wsr,     "0001 0011 .... .... tttt 0000", swap_special(r << 4 | s, T)) \
    OP(sext,    "0010 0011 .... ssss .... 0000", R = sign_extend(S, t + 8)) \
    OP(clamps,  "0011 0011 .... ssss .... 0000", R = saturate((i32)S, t + 8, true)) \
    OP(min,     "0100 0011 .... ssss tttt 0000", R = (i32)S < (i32)T ? S : T) \
    OP(max,     "0101 0011 .... ssss tttt 0000", R = (i32)S < (i32)T ? T : S) \
    OP(minu,    "0110 0011 .... ssss tttt 0000", R = S < T ? S : T) \
    OP(maxu,    "0111 0011 .... ssss tttt 0000", R = S < T ? T : S) \
    OP(moveqz,  "1000 0011 .... ssss tttt 0000", if (!T) R = S) \
    OP(movnez,  "1001 0011 .... ssss tttt 0000", if (T) R = S) \
    OP(movltz,  "1010 0011 .... ssss tttt 0000", if ((i32)T < 0) R = S) \
    OP(movgez,  "1011 0011 .... ssss tttt 0000", if ((i32)T >= 0) R = S) \
    OP(rur,     "1110 0011 .... 1110 0111 0000", R = threadptr) \
    OP(wur,     "1111 0011 1110 0111 tttt 0000", threadptr = T) \
    OP(extui,   ".... 010. .... .... tttt 0000", R = T >> (BIT(16) << 4 | s) & EXTUI_MASK) \
    OP(l32r,    ".... .... .... .... LLLL 0001", T = load(LITERAL, 4)) \
    OP(l8ui,    ".... .... 0000 ssss LLLL 0010", T = load(S + U8, 1)) \
    OP(l16ui,   ".... .... 0001 ssss LLLL 0010", T = load(S + 2 * U8, 2)) \
    OP(l32i,    ".... .... 0010 ssss LLLL 0010", T = load(S + 4 * U8, 4)) \
    OP(s8i,     ".... .... 0100 ssss .... 0010", store(S + U8, 1, T)) \
    OP(s16i,    ".... .... 0101 ssss .... 0010", store(S + 2 * U8, 2, T)) \
    OP(s32i,    ".... .... 0110 ssss .... 0010", store(S + 4 * U8, 4, T)) \
    OP(l16si,   ".... .... 1001 ssss LLLL 0010", T = (int16_t)load(S + 2 * U8, 2)) \
    OP(movi,    ".... .... 1010 .... .... 0010", T = sign_extend(s << 8 | U8, 12)) \
    OP(addi,    ".... .... 1100 ssss .... 0010", T = S + S8) \
    OP(addmi,   ".... .... 1101 ssss .... 0010", T = S + S8 * 256) \
    OP(dd_load, "000. 10.. 0xWW ssss 0y00 0100", multiply16(w, MX, MY); load16(w, &S)) \
    OP(da_load, "010. 10.. 0xWW ssss tttt 0100", multiply16(w, MX, T); load16(w, &S)) \
    OP(mul_dd,  "0010 01.. 0x00 0000 0y00 0100", multiply16(w, MX, MY)) \
    OP(mula_dd, "0010 1... 0x00 0000 0y00 0100", multiply16(w, MX, MY)) \
    OP(mul_ad,  "0011 01.. 0000 ssss 0y00 0100", multiply16(w, S, MY)) \
    OP(mula_ad, "0011 1... 0000 ssss 0y00 0100", multiply16(w, S, MY)) \
    OP(mul_da,  "0110 01.. 0x00 0000 tttt 0100", multiply16(w, MX, T)) \
    OP(mula_da, "0110 1... 0x00 0000 tttt 0100", multiply16(w, MX, T)) \
    OP(any_aa,  "0111 .... 0000 ssss tttt 0100", multiply16(w, S, T)) \
    OP(ldinc,   "100. 0000 00WW ssss 0000 0100", load16(w, &S)) \
    OP(call,    ".... .... .... .... .... 0101", call((pc & ~3) + 4 + 4 * S18, t & 3)) \
    OP(j,       ".... .... .... .... ..00 0110", BRANCH(true, S18)) \
    OP(beqz,    ".... .... .... ssss 0001 0110", IF_FAR(!S)) \
    OP(bnez,    ".... .... .... ssss 0101 0110", IF_FAR(S)) \
    OP(bltz,    ".... .... .... ssss 1001 0110", IF_FAR((i32)S < 0)) \
    OP(bgez,    ".... .... .... ssss 1101 0110", IF_FAR((i32)S >= 0)) \
    OP(beqi,    ".... .... .... ssss 0010 0110", IF((i32)S == SIGNED_BOUND[r])) \
    OP(bnei,    ".... .... .... ssss 0110 0110", IF((i32)S != SIGNED_BOUND[r])) \
    OP(blti,    ".... .... .... ssss 1010 0110", IF((i32)S < SIGNED_BOUND[r])) \
    OP(bgei,    ".... .... .... ssss 1110 0110", IF((i32)S >= SIGNED_BOUND[r])) \
    OP(bltui,   ".... .... .... ssss 1011 0110", IF(S < UNSIGNED_BOUND)) \
    OP(bgeui,   ".... .... .... ssss 1111 0110", IF(S >= UNSIGNED_BOUND)) \
    OP(entry,   ".... .... .... ssss 0011 0110", enter(s, w >> 12 << 3)) \
    OP(loop,    ".... .... 1000 ssss 0111 0110", begin_loop(S, pc + 4 + U8, false)) \
    OP(loopnez, ".... .... 1001 ssss 0111 0110", begin_loop(S, pc + 4 + U8, !S)) \
    OP(loopgtz, ".... .... 1010 ssss 0111 0110", begin_loop(S, pc + 4 + U8, (i32)S <= 0)) \
    /* Bit 15 gives the opposite of these seven: bany, bne, bge, bgeu, bnall, bbs, bbsi. */ \
    OP(bnone,   ".... .... .000 ssss tttt 0111", IF(BIT(15) != !(S & T))) \
    OP(beq,     ".... .... .001 ssss tttt 0111", IF(BIT(15) != (S == T))) \
    OP(blt,     ".... .... .010 ssss tttt 0111", IF(BIT(15) != ((i32)S < (i32)T))) \
    OP(bltu,    ".... .... .011 ssss tttt 0111", IF(BIT(15) != (S < T))) \
    OP(ball,    ".... .... .100 ssss tttt 0111", IF(BIT(15) != !(~S & T))) \
    OP(bbc,     ".... .... .101 ssss tttt 0111", IF(BIT(15) == (S >> T % 32 & 1))) \
    OP(bbci,    ".... .... .11. ssss .... 0111", IF(BIT(15) == (S >> (BIT(12) << 4 | t) & 1))) \
    OP(l32i_n,            ".... ssss LLLL 1000", T = load(S + 4 * r, 4)) \
    OP(s32i_n,            ".... ssss .... 1001", store(S + 4 * r, 4, T)) \
    OP(add_n,             ".... ssss tttt 1010", R = S + T) \
    OP(addi_n,            ".... ssss .... 1011", R = S + (t ? t : -1u)) \
    OP(movi_n,            ".... .... 0... 1100", S = (t << 4 | r) - (t >= 6 ? 128 : 0)) \
    OP(beqz_n,            ".... ssss 10.. 1100", IF_NEAR(!S)) \
    OP(bnez_n,            ".... ssss 11.. 1100", IF_NEAR(S)) \
    OP(mov_n,             "0000 ssss .... 1101", T = S) \
    OP(ret_n,             "1111 0000 0000 1101", jump(a[0])) \
    OP(retw_n,            "1111 0000 0001 1101", leave()) \
    OP(nop_n,             "1111 0000 0011 1101", )
