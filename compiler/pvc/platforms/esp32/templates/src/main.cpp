// The loop: frame, input, model, vote, robot. Made by pvc; your own code goes in robot.cpp.
#include <Arduino.h>

#include "esp_timer.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "pvc_firmware.h"
#include "pvc_rig.h"

namespace {

const uint32_t BAUD = 115200;
const size_t SERIAL_BUFFER_BYTES = 1024;  // a whole packet or line, so that neither waits
const uint32_t FAILED_PAUSE_MS = 250;

const char *failure;
uint32_t frames;
pvc_rig rig;
#if PVC_CLASSIFIES
uint16_t votes[PVC_SMOOTHER_WORDS(PVC_CLASSES, PVC_WINDOW)];
#elif PVC_FINDS_LABELS
uint16_t votes[PVC_CLASSES][PVC_SMOOTHER_WORDS(1, PVC_WINDOW)];
#endif

void forget_votes() {
#if PVC_CLASSIFIES
    pvc_smoother_start(votes, PVC_CLASSES, PVC_WINDOW);
#elif PVC_FINDS_LABELS
    for (uint16_t *of_label : votes) pvc_smoother_start(of_label, 1, PVC_WINDOW);
#endif
}

pvc_result empty_result(pvc_status status, const char *error) {
    pvc_result result = {};
    result.status = status;
    result.error = error;
    result.index = result.smoothed_index = PVC_UNKNOWN;
    result.label = result.smoothed = "unknown";
    return result;
}

void publish(pvc_result result) {
    result.frame = frames++;
    if (result.status >= PVC_STARTING) forget_votes();
    pvc_pins_show(result);
    robot_step(result);
    pvc_report(result);
}

// The weights come first: wrong ones could crash the run.
const char *self_test() {
    const pvc_model &model = pvc_described;
    if (pvc_crc32(0, model.weights, model.weight_bytes) != model.weights_crc)
        return "self-test: the weights in flash are not the model's; flash the board again";
    pvc_test_pattern(&model, 0);
    pvc_engine_run();
    if (pvc_outputs_crc(&model) != model.self_test_crc)
        return "self-test: the model's answer is wrong; `pvc hil` shows how";
    return NULL;
}

#if PVC_CAMERA
// The frame goes back before the model runs, so the driver fills both its buffers meanwhile.
void look(pvc_result &result) {
    pvc_frame frame;
    const uint32_t asked = pvc_microseconds();
    result.status = pvc_camera_take(&frame, PVC_CAMERA_PATIENCE_MS, &result.error);
    const uint32_t taken = pvc_microseconds();
    result.wait_us = taken - asked;
    if (result.status != PVC_OK) return;

    pvc_view view;
    pvc_preprocess(&PVC_MODEL(preprocessing), &frame, pvc_tensors[0].bytes, &view);
    pvc_camera_release();
    result.preprocess_us = pvc_microseconds() - taken;
    result.status = (pvc_status)view.quality;
    result.track = view.track;
}
static_assert((int)PVC_DARK == PVC_FRAME_DARK && (int)PVC_BRIGHT == PVC_FRAME_BRIGHT &&
                  (int)PVC_BLANK == PVC_FRAME_BLANK,
              "a frame's quality is its status");
#endif

void decode(pvc_result &result) {
#if PVC_CLASSIFIES
    pvc_class found = {PVC_UNKNOWN, 0, PVC_UNKNOWN};
    if (result.outputs) pvc_classify(&PVC_MODEL(decoding), result.outputs[0].bytes, &found);
    result.index = found.label;
    result.label = PVC_MODEL(label)(found.label);
    result.confidence = (float)found.confidence / PVC_CERTAIN;
    result.smoothed_index = pvc_smoother_vote(votes, found.vote);
    result.smoothed = PVC_MODEL(label)(result.smoothed_index);
#elif PVC_FINDS_LABELS
    static pvc_label labels[PVC_CLASSES];
    for (int32_t i = 0; i < PVC_CLASSES; i++) {
        pvc_class found = {i, 0, PVC_UNKNOWN};
        if (result.outputs)
            pvc_classify_label(&PVC_MODEL(decoding), result.outputs[0].bytes, i, &found);
        const bool present = found.vote != PVC_UNKNOWN;
        const bool smoothed = pvc_smoother_vote(votes[i], present ? 0 : PVC_UNKNOWN) == 0;
        labels[i] = {PVC_MODEL(label)(i), (float)found.confidence / PVC_CERTAIN, present, smoothed};
    }
    result.labels = labels;
    result.label_count = PVC_CLASSES;
#elif PVC_FINDS_POINTS
    static pvc_point points[PVC_MOST_POINTS];
    result.points = points;
    if (result.outputs)
        result.point_count =
            pvc_find_points(&PVC_MODEL(decoding), result.outputs[0].bytes, points, PVC_MOST_POINTS);
#else
    (void)result;
#endif
}

void step() {
    pvc_result result = empty_result(PVC_OK, NULL);
#if PVC_CAMERA
    look(result);
#endif
#if PVC_INPUTS > PVC_CAMERA
    if (result.status == PVC_OK && !robot_fill_inputs(pvc_tensors)) return delay(1);
#endif
    if (result.status == PVC_OK) {
        result.inference_us = pvc_engine_run();
        result.outputs = pvc_tensors + PVC_INPUTS;
    }
    if (result.status < PVC_STARTING) decode(result);
    publish(result);
}

void capture_for_rig() {
#if PVC_CAMERA
    const uint32_t patience_ms = 3000;  // the camera may still be starting
    pvc_frame frame;
    const char *error;
    pvc_camera_skip_queued(patience_ms);
    if (pvc_camera_take(&frame, patience_ms, &error) == PVC_OK)
        return pvc_rig_captured(&rig, &frame);
#endif
    pvc_rig_captured(&rig, NULL);
}

// Gives true while `pvc hil` has the board.
bool serve_rig() {
    static uint8_t wire[PVC_RIG_WIRE_BYTES];
    const bool was_active = pvc_rig_active(&rig);
    int32_t action = PVC_RIG_IDLE;
    for (int left = Serial.available(); left > 0 && action == PVC_RIG_IDLE; left--) {
        const uint8_t byte = (uint8_t)Serial.read();
        action = pvc_rig_feed(&rig, &byte, 1);
    }
    const bool active = pvc_rig_active(&rig);
    if (active && !was_active) publish(empty_result(PVC_PAUSED, NULL));
    if (action == PVC_RIG_RUN) {
        const uint32_t microseconds = pvc_engine_run();
        pvc_rig_ran(&rig, microseconds, pvc_free_ram(), uxTaskGetStackHighWaterMark(NULL));
    }
    if (action == PVC_RIG_CAPTURE) capture_for_rig();
    if (action != PVC_RIG_IDLE) Serial.write(wire, pvc_rig_reply(&rig, wire));
    if (active && action == PVC_RIG_IDLE) delay(1);
#if PVC_CAMERA
    if (was_active && !active) pvc_camera_skip_queued(PVC_CAMERA_PATIENCE_MS);
#endif
    return active;
}

}  // namespace

uint32_t pvc_microseconds() { return (uint32_t)esp_timer_get_time(); }

void setup() {
    Serial.setRxBufferSize(SERIAL_BUFFER_BYTES);
    Serial.setTxBufferSize(SERIAL_BUFFER_BYTES);
    Serial.begin(BAUD);
    failure = pvc_engine_start();  // first, while the heap's large regions are whole
    pvc_pins_start();
    robot_start();
    if (!failure) {
        failure = self_test();
        rig.model = pvc_described;
        pvc_rig_start(&rig, PVC_RIG_BOARD);
#if PVC_CAMERA
        pvc_camera_start();
#endif
    }
    forget_votes();
    pvc_report_boot(failure);
}

void loop() {
    const bool has_memory = rig.model.blocks != NULL;
    if (has_memory && serve_rig()) return;
    if (!failure) return step();
    publish(empty_result(PVC_FAILED, failure));
    delay(FAILED_PAUSE_MS);
}
