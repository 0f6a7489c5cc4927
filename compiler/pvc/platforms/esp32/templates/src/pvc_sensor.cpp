// What differs between the camera's sensors. Made by pvc.
#include "pvc_sensor.h"

#include "pvc_settings.h"

namespace {

const pvc_mode USUAL_MODE = PVC_USUAL_MODE;
const pvc_mode GC2145_MODE = PVC_GC2145_MODE;
const pvc_mode GC0308_MODE = PVC_GC0308_MODE;

// GalaxyCore's registers, all on page 0. The driver has no call for these settings.
const int GC_PAGE = 0xFE, GC_EXPOSURE = 0x03;
const int GC2145_WINDOW = 0x09, GC2145_SUBSAMPLE = 0x99;
const int GC2145_AUTOMATIC = 0xB6, GC0308_AUTOMATIC = 0xD2;

bool write_bits(sensor_t *sensor, int address, int mask, int value) {
    return sensor->set_reg(sensor, address, mask, value) == 0;
}

bool write_word(sensor_t *sensor, int address, int value) {
    return write_bits(sensor, address, 0xFF, value >> 8) &&
           write_bits(sensor, address + 1, 0xFF, value & 0xFF);
}

// The driver reads only the middle of this sensor. Here it reads all, and keeps one pixel in N.
bool widen_gc2145(sensor_t *sensor) {
    const int full_width = 1600, full_height = 1200, spare_columns = 16, spare_rows = 8;
    const int step = full_height / GC2145_MODE.height;
    const int width = step * GC2145_MODE.width, height = step * GC2145_MODE.height;
    return write_word(sensor, GC2145_WINDOW, (full_height - height) / 2) &&
           write_word(sensor, GC2145_WINDOW + 2, (full_width - width) / 2) &&
           write_word(sensor, GC2145_WINDOW + 4, height + spare_rows) &&
           write_word(sensor, GC2145_WINDOW + 6, width + spare_columns) &&
           write_bits(sensor, GC2145_SUBSAMPLE, 0xFF, step << 4 | step);
}

// As the driver starts them, the OV3660 and OV5640 are flipped, and the GC0308 is mirrored.
bool turn_upright(sensor_t *sensor) {
    const uint16_t id = sensor->id.PID;
    const bool flipped = id == OV3660_PID || id == OV5640_PID;
    if (!flipped && id != GC0308_PID && !PVC_CAMERA_UPSIDE_DOWN) return true;
    return sensor->set_hmirror(sensor, PVC_CAMERA_UPSIDE_DOWN) == 0 &&
           sensor->set_vflip(sensor, PVC_CAMERA_UPSIDE_DOWN != flipped) == 0;
}

bool set_exposure(sensor_t *sensor, int rows) {
    if (sensor->id.PID == GC2145_PID)
        return write_bits(sensor, GC2145_AUTOMATIC, 0x01, 0) && write_word(sensor, GC_EXPOSURE, rows);
    if (sensor->id.PID == GC0308_PID)
        return write_bits(sensor, GC0308_AUTOMATIC, 0x80, 0) && write_word(sensor, GC_EXPOSURE, rows);
    return sensor->set_exposure_ctrl && sensor->set_aec_value &&
           sensor->set_exposure_ctrl(sensor, 0) == 0 && sensor->set_aec_value(sensor, rows) == 0;
}

}  // namespace

const pvc_mode &pvc_sensor_mode(uint16_t id) {
    return id == GC2145_PID ? GC2145_MODE : id == GC0308_PID ? GC0308_MODE : USUAL_MODE;
}

bool pvc_sensor_set_up(sensor_t *sensor) {
    const uint16_t id = sensor->id.PID;
    if ((id == GC2145_PID || id == GC0308_PID) && !write_bits(sensor, GC_PAGE, 0xFF, 0)) return false;
    if (id == GC2145_PID && !widen_gc2145(sensor)) return false;
    return turn_upright(sensor) && (PVC_EXPOSURE < 0 || set_exposure(sensor, PVC_EXPOSURE));
}
