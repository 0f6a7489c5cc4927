// The firmware's parts. They call ESP-IDF alone, but for main.cpp. Made by pvc.
#pragma once

#include "pvc_robot.h"

// main.cpp: the serial port, which is all that differs between Arduino and ESP-IDF.
const size_t PVC_SERIAL_BUFFER_BYTES = 1024;  // a whole packet or line, so that neither waits
void pvc_serial_start(uint32_t baud);
int pvc_serial_read();  // a byte, or -1 at once
void pvc_serial_write(const void *bytes, size_t count);

// pvc_firmware.cpp: the frame loop's hooks, and the rig. main.cpp calls both on core 1.
void pvc_firmware_start();
void pvc_firmware_turn();
uint32_t pvc_microseconds();  // wraps after 71 minutes, which differences survive

// pvc_engine.cpp: the model's memory, and its run on both cores.
extern pvc_model pvc_described;
extern pvc_tensor pvc_tensors[PVC_INPUTS + PVC_OUTPUTS];
const char *pvc_engine_start();  // NULL, or why the model cannot run
// Gives the microseconds that it took. A model that streams takes its rows from `frame`.
uint32_t pvc_engine_run(const pvc_frame *frame = NULL);
// The model for the rig, which writes whole inputs even where the camera's are streamed.
pvc_model pvc_engine_for_rig();
int pvc_engine_cores();
uint32_t pvc_free_ram();  // the least that there has been

// pvc_camera.cpp. A frame is the caller's until it is released, or the next is taken.
void pvc_camera_start();
pvc_status pvc_camera_take(pvc_frame *frame, const char **error, uint32_t least_patience_ms = 0);
void pvc_camera_release();
void pvc_camera_skip_queued(uint32_t least_patience_ms = 0);
// Release the frame, and give a copy that lasts until the next is taken. NULL without the memory.
const pvc_frame *pvc_camera_keep(const pvc_frame &frame);
// NULL until the driver's first start has ended. Then the sensor's name, or "none".
const char *pvc_camera_sensor();

// pvc_pins.cpp: the LEDs, and commands for a motor controller.
void pvc_pins_start();
void pvc_pins_show(const pvc_step &step);

// pvc_report.cpp: lines of JSON on the serial port.
void pvc_report_boot(const char *error, const char *sensor);
void pvc_report(const pvc_loop *loop);
