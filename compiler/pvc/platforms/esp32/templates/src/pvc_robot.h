// What the firmware hands to robot.cpp, and what it asks of it. Made by pvc.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "pvc_settings.h"

enum pvc_status {
    PVC_OK,
    // The frame shows nothing. It votes "unknown", and the model is not run.
    PVC_DARK,
    PVC_BRIGHT,
    PVC_BLANK,
    // There is no frame, and the votes are forgotten.
    PVC_STARTING,
    PVC_NO_FRAME,
    PVC_PAUSED,  // `pvc hil` has the board
    PVC_FAILED   // too little memory, or a failed self-test: the model will not run
};

// One of the model's inputs or outputs.
struct pvc_tensor {
    const char *name;
    uint32_t size;
    bool is_signed;  // int8, or else uint8
    float scale;
    int32_t zero_point;
    uint8_t *bytes;

    int32_t stored(uint32_t i) const { return is_signed ? (int8_t)bytes[i] : bytes[i]; }
    float get(uint32_t i) const { return scale * (float)(stored(i) - zero_point); }
    void set(uint32_t i, float value) const {
        const float lowest = is_signed ? -128 : 0, level = rintf(value / scale) + (float)zero_point;
        bytes[i] = (uint8_t)(int32_t)fminf(fmaxf(level, lowest), lowest + 255);
    }
};

// A multilabel model's answer for one label.
struct pvc_label {
    const char *text;
    float confidence;  // 0 to 1
    bool present;      // in this frame
    bool smoothed;     // in most of the last frames: act on this one
};

// All that it points to is valid until robot_step returns.
struct pvc_result {
    uint32_t frame;  // counts from 0
    pvc_status status;
    const char *error;  // why there is no frame, or NULL

    // A classifier's answers. An index is PVC_UNKNOWN, and its text "unknown", without one.
    int32_t index, smoothed_index;
    const char *label;     // the likeliest in this frame
    const char *smoothed;  // the vote over the last frames: steer by this one
    float confidence;      // of `label`, 0 to 1

    // A multilabel model's answers, in the order of its labels. There are none without a frame.
    const pvc_label *labels;
    int32_t label_count;

    // Places are in the pixels of the model's input, which is upright.
    pvc_box track;            // round a binarised line; its width is 0 without one
    const pvc_point *points;  // a grid model's objects, best first
    int32_t point_count;

    const pvc_tensor *outputs;  // PVC_OUTPUTS of them, or NULL unless the status is PVC_OK
    uint32_t wait_us, preprocess_us, inference_us;

    bool is(const char *text) const { return strcmp(smoothed, text) == 0; }
    bool has(const char *text) const {
        for (int32_t i = 0; i < label_count; i++)
            if (strcmp(labels[i].text, text) == 0) return labels[i].smoothed;
        return false;
    }
    const pvc_tensor *output(const char *name) const {
        for (int i = 0; outputs && i < PVC_OUTPUTS; i++)
            if (strcmp(outputs[i].name, name) == 0) return &outputs[i];
        return NULL;
    }
};

// The board's white LED, from 0 (off) to 255.
void pvc_lamp(uint8_t brightness);

// robot.cpp defines these. They run on Arduino's loop task.
void robot_start();
void robot_step(const pvc_result &result);

// Called before each run, if the model has inputs that the camera does not fill. A run overwrites
// them, so fill every value each time. Give false if there is nothing to run on yet.
bool robot_fill_inputs(const pvc_tensor inputs[]);
