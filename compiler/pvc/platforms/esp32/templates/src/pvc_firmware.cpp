// Joins the frame loop to this board. Made by pvc; your own code goes in robot.cpp.
#include "pvc_firmware.h"

#include "esp_timer.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "pvc_rig.h"

namespace {

const uint32_t BAUD = 115200;
const uint32_t FAILED_PAUSE_MS = 250;

const char *failure;
pvc_rig rig;
PVC_MODEL(loop) state;
pvc_loop *frames;
const pvc_frame *kept;

void sleep_ms(uint32_t ms) { vTaskDelay(pdMS_TO_TICKS(ms)); }

// The weights come first: wrong ones could crash the run.
const char *self_test() {
    const pvc_model &model = pvc_described;
    if (pvc_crc32(0, model.weights, model.weight_bytes) != model.weights_crc)
        return "self-test: the weights in flash are not the model's; flash the board again";
    pvc_test_pattern(&model, 0);
    pvc_engine_run();
    if (pvc_outputs_crc(&model) != model.self_test_crc)
        return PVC_VECTOR_KERNELS
                   ? "self-test: the model's answer is wrong; build again with `--kernels scalar`"
                   : "self-test: the model's answer is wrong; `pvc hil` shows how";
    return NULL;
}

// The boot line waits for the camera, which names its sensor and takes its memory. It comes again
// if the sensor changes. Gives true once it has been sent.
bool report_boot() {
    static const char *named;
    const char *sensor = "none";
#if PVC_CAMERA
    sensor = failure ? "not started" : pvc_camera_sensor();
#endif
    if (sensor && (!named || strcmp(sensor, named))) pvc_report_boot(failure, named = sensor);
    return named != NULL;
}

void publish(pvc_loop *loop) {
    const pvc_step &step = loop->step;
    pvc_pins_show(step);
    const pvc_frame *image = step.status < PVC_STARTING ? kept : NULL;
    robot_step(pvc_result::of(loop->app, step, pvc_tensors + PVC_INPUTS, image));
    if (report_boot()) pvc_report(loop);
}

void set_hooks(pvc_hooks &hooks) {
#if PVC_STREAMS
    // The model reads the robot's copy, so the driver fills both its buffers meanwhile.
    hooks.take = [](pvc_loop *loop) -> int32_t {
        pvc_step &step = loop->step;
        const pvc_status status = pvc_camera_take(&step.frame, &step.error);
        if (status != PVC_OK) return status;
        if ((kept = pvc_camera_keep(step.frame))) return step.frame = *kept, PVC_OK;
        step.error = "memory: PSRAM has no room for a copy of the frame";
        return PVC_NO_FRAME;
    };
#elif PVC_CAMERA
    hooks.take = [](pvc_loop *loop) -> int32_t {
        return pvc_camera_take(&loop->step.frame, &loop->step.error);
    };
    // The frame goes back before the model runs, so the driver fills both its buffers meanwhile.
    hooks.release = [](pvc_loop *loop) { kept = pvc_camera_keep(loop->step.frame); };
#endif
#if PVC_INPUTS > PVC_CAMERA
    hooks.fill = [](pvc_loop *) -> int32_t { return robot_fill_inputs(pvc_tensors); };
#endif
    hooks.run = [](pvc_loop *) { return (int32_t)pvc_engine_run(kept); };
    hooks.microseconds = [](pvc_loop *) { return pvc_microseconds(); };
    hooks.publish = publish;
}

void capture_for_rig() {
#if PVC_CAMERA
    const uint32_t patience_ms = 3000;  // the camera may still be starting
    pvc_frame frame;
    const char *error;
    pvc_camera_skip_queued(patience_ms);
    if (pvc_camera_take(&frame, &error, patience_ms) == PVC_OK)
        return pvc_rig_captured(&rig, &frame);
#endif
    pvc_rig_captured(&rig, NULL);
}

// Gives true while `pvc hil` has the board.
bool serve_rig() {
    static uint8_t wire[PVC_RIG_WIRE_BYTES];
    const bool was_active = pvc_rig_active(&rig);
    int32_t action = PVC_RIG_IDLE;
    for (size_t left = PVC_SERIAL_BUFFER_BYTES; left && action == PVC_RIG_IDLE; left--) {
        const int received = pvc_serial_read();
        if (received < 0) break;
        const uint8_t byte = (uint8_t)received;
        action = pvc_rig_feed(&rig, &byte, 1);
    }
    const bool active = pvc_rig_active(&rig);
    if (active && !was_active) pvc_loop_halt(frames, PVC_PAUSED, NULL);
    if (action == PVC_RIG_RUN) {
        const uint32_t microseconds = pvc_engine_run();
        pvc_rig_ran(&rig, microseconds, pvc_free_ram(), uxTaskGetStackHighWaterMark(NULL));
    }
    if (action == PVC_RIG_CAPTURE) capture_for_rig();
    if (action != PVC_RIG_IDLE) pvc_serial_write(wire, pvc_rig_reply(&rig, wire));
    if (active && action == PVC_RIG_IDLE) sleep_ms(1);
#if PVC_CAMERA
    if (was_active && !active) pvc_camera_skip_queued();
#endif
    return active;
}

}  // namespace

uint32_t pvc_microseconds() { return (uint32_t)esp_timer_get_time(); }

void pvc_firmware_start() {
    pvc_serial_start(BAUD);
    failure = pvc_engine_start();  // first, while the heap's large regions are whole
    pvc_pins_start();
    robot_start();
    if (!failure) {
        failure = self_test();
        rig.model = pvc_engine_for_rig();
        pvc_rig_start(&rig, PVC_RIG_BOARD);
#if PVC_CAMERA
        pvc_camera_start();
#endif
    }
    frames = PVC_MODEL(attach)(&state, pvc_described.blocks);
    set_hooks(frames->hooks);
    pvc_loop_reset(frames);
    report_boot();
}

void pvc_firmware_turn() {
    const bool has_memory = rig.model.blocks != NULL;
    if (has_memory && serve_rig()) return;
    if (failure) {
        pvc_loop_halt(frames, PVC_FAILED, failure);
        sleep_ms(FAILED_PAUSE_MS);
    } else if (!pvc_loop_step(frames)) {
        sleep_ms(1);  // the robot has no inputs yet
    }
}
