// All that the firmware takes from Arduino. Made by pvc; your own code goes in robot.cpp.
#include <Arduino.h>

#include "pvc_firmware.h"

// Without pvc's flags, a board may lose its PSRAM, and a camera that restarts ends all interrupts.
#if defined(PLATFORMIO) && !defined(PVC_HAS_ITS_FLAGS)
#error "build_flags in user.ini replaces pvc's own: write `build_flags = ${env.build_flags} YOURS`"
#endif

void pvc_serial_start(uint32_t baud) {
    Serial.setRxBufferSize(PVC_SERIAL_BUFFER_BYTES);
    Serial.setTxBufferSize(PVC_SERIAL_BUFFER_BYTES);
    Serial.begin(baud);
}

int pvc_serial_read() { return Serial.read(); }

void pvc_serial_write(const void *bytes, size_t count) {
    Serial.write((const uint8_t *)bytes, count);
}

#if PVC_CAMERA
// On the first ESP32, a camera driver that stops takes every pin's interrupt with it: the wheel
// encoders' too, and attachInterrupt never works again. platformio.ini sends that call here.
extern "C" void __wrap_gpio_uninstall_isr_service() {}
#endif

void setup() { pvc_firmware_start(); }

void loop() { pvc_firmware_turn(); }
