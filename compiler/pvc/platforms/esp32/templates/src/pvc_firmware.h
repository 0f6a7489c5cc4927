// The firmware's parts, as main.cpp sees them. Made by pvc.
#pragma once

#include "pvc_robot.h"

// pvc_engine.cpp: the model's memory, and its run on both cores.
extern pvc_model pvc_described;
extern pvc_tensor pvc_tensors[PVC_INPUTS + PVC_OUTPUTS];
const char *pvc_engine_start();  // NULL, or why the model cannot run
uint32_t pvc_engine_run();       // gives the microseconds that it took
int pvc_engine_cores();
uint32_t pvc_free_ram();  // the least that there has been

// pvc_camera.cpp. A frame is the caller's until it is released, or the next is taken.
void pvc_camera_start();
pvc_status pvc_camera_take(pvc_frame *frame, uint32_t patience_ms, const char **error);
void pvc_camera_release();
void pvc_camera_skip_queued(uint32_t patience_ms);

// pvc_pins.cpp: the LEDs, and commands for a motor controller.
void pvc_pins_start();
void pvc_pins_show(const pvc_step &step);

// pvc_report.cpp: lines of JSON on the serial port.
void pvc_report_boot(const char *error);
void pvc_report(const pvc_loop *loop);

uint32_t pvc_microseconds();  // wraps after 71 minutes, which differences survive
