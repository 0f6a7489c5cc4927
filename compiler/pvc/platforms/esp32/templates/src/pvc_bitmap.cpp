// A frame as a BMP file, which `pvc train` and every browser read. Made by pvc.
#include "pvc_robot.h"

namespace {

class Writer {
  public:
    Writer(pvc_write write, void *context) : write(write), context(context) {}

    // Low byte first.
    void put(uint32_t value, int bytes) {
        for (; bytes--; value >>= 8) {
            if (count == sizeof buffer) flush();
            buffer[count++] = (uint8_t)value;
        }
    }

    bool flush() {
        is_sound = is_sound && write(buffer, count, context);
        count = 0;
        return is_sound;
    }

  private:
    const pvc_write write;
    void *const context;
    uint8_t buffer[512];
    size_t count = 0;
    bool is_sound = true;
};

struct Layout {
    explicit Layout(const pvc_frame &frame)
        : width(frame.orientation.quarter_turns % 2 ? frame.height : frame.width),
          height(frame.width + frame.height - width),
          pixel_bytes(frame.format == PVC_GREY ? 1 : 3),
          colours(frame.format == PVC_GREY ? 256 : 0),
          padding(-width * pixel_bytes & 3),
          head_bytes(54 + 4 * colours) {}

    const int32_t width, height, pixel_bytes, colours, padding, head_bytes;
};

// Undoes the flip, the mirror and the turns, to find an upright pixel in the frame.
uint32_t pixel(const pvc_frame &frame, int32_t x, int32_t y, int32_t width, int32_t height) {
    if (frame.orientation.flip) y = height - 1 - y;
    if (frame.orientation.mirror) x = width - 1 - x;
    for (int32_t turn = 0; turn < frame.orientation.quarter_turns; turn++) {
        const int32_t row = width - 1 - x, rows = width;
        x = y, y = row, width = height, height = rows;
    }
    const uint8_t *row = frame.pixels + y * frame.stride;
    if (frame.format == PVC_GREY) return row[x];
    const uint32_t word = row[2 * x] << 8 | row[2 * x + 1];
    const uint32_t red = word >> 11, green = word >> 5 & 63, blue = word & 31;
    return (red << 3 | red >> 2) << 16 | (green << 2 | green >> 4) << 8 | (blue << 3 | blue >> 2);
}

}  // namespace

size_t pvc_bmp_bytes(const pvc_frame &frame) {
    const Layout bmp(frame);
    return bmp.head_bytes + bmp.height * (bmp.width * bmp.pixel_bytes + bmp.padding);
}

bool pvc_write_bmp(const pvc_frame &frame, pvc_write write, void *context) {
    const Layout bmp(frame);
    const int32_t info_bytes = 40, planes_and_bits = 1 | 8 * bmp.pixel_bytes << 16;
    const int32_t head[] = {
        (int32_t)pvc_bmp_bytes(frame), 0, bmp.head_bytes, info_bytes, bmp.width, bmp.height,
        planes_and_bits, 0, 0, 0, 0, bmp.colours, 0};
    Writer out(write, context);
    out.put('B' | 'M' << 8, 2);
    for (int32_t word : head) out.put(word, 4);
    for (int32_t grey = 0; grey < bmp.colours; grey++) out.put(grey * 0x010101, 4);
    for (int32_t y = bmp.height - 1; y >= 0; y--) {  // the bottom row comes first
        for (int32_t x = 0; x < bmp.width; x++)
            out.put(pixel(frame, x, y, bmp.width, bmp.height), bmp.pixel_bytes);
        out.put(0, bmp.padding);
    }
    return out.flush();
}
