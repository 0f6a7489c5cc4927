// What differs between the camera's sensors. Made by pvc.
#pragma once

#include "esp_camera.h"

struct pvc_mode {
    framesize_t size;
    int32_t width, height;
    bool in_psram;
    uint32_t patience_ms;  // after that, the camera counts as lost
};

// The mode in which a sensor has the field of view of training. A sensor with no ID gets the usual.
const pvc_mode &pvc_sensor_mode(uint16_t id);

// Once the driver runs in that mode: the field of view, the way up and the exposure.
bool pvc_sensor_set_up(sensor_t *sensor);
