// The camera. Made by pvc.
//
// The driver blocks for seconds when it starts, and when frames stop. A task of its own makes those
// calls, so the loop tells the robot of a lost camera at once, and goes on answering the rig.
#include <stdio.h>

#include <atomic>

#include "esp_heap_caps.h"
#include "esp_log.h"
#include "freertos/FreeRTOS.h"
#include "freertos/queue.h"
#include "freertos/semphr.h"
#include "freertos/task.h"
#include "pvc_firmware.h"
#include "pvc_sensor.h"

namespace {

const size_t BUFFERS = 2;  // with one, the driver misses every other frame
const int CLOCK_HZ = 20000000;
const uint32_t RETRY_MS = 400;
const BaseType_t TASK_CORE = 1;
const UBaseType_t TASK_PRIORITY = 2;
const size_t PIXEL_BYTES = PVC_CAMERA_COLOUR ? 2 : 1;
const size_t DMA_BYTES = 32768;  // the most that the driver takes in one piece
const uint32_t INTERNAL_RAM = MALLOC_CAP_INTERNAL | MALLOC_CAP_8BIT;
const uint32_t EXTERNAL_RAM = MALLOC_CAP_SPIRAM | MALLOC_CAP_8BIT;

struct Delivery {
    camera_fb_t *buffer;
    esp_err_t error;
    uint8_t *copy;  // room for the frame, or NULL
};

SemaphoreHandle_t wanted;
QueueHandle_t deliveries;
std::atomic<uint16_t> sensor_id(0);
std::atomic<const char *> sensor_name(NULL);

// The loop's side.
bool has_task, asked;
Delivery held;
esp_err_t last_error;

// The task's side.
uint8_t *copy;

size_t frame_bytes(const pvc_mode &mode) { return mode.width * mode.height * PIXEL_BYTES; }

camera_config_t configuration(const pvc_mode &mode, bool in_psram) {
    const int data[] = PVC_PINS_DATA;
    camera_config_t config = {};
    config.pin_pwdn = PVC_PIN_PWDN;
    config.pin_reset = PVC_PIN_RESET;
    config.pin_xclk = PVC_PIN_XCLK;
    config.pin_sccb_sda = PVC_PIN_SDA;
    config.pin_sccb_scl = PVC_PIN_SCL;
    config.pin_d0 = data[0], config.pin_d1 = data[1], config.pin_d2 = data[2];
    config.pin_d3 = data[3], config.pin_d4 = data[4], config.pin_d5 = data[5];
    config.pin_d6 = data[6], config.pin_d7 = data[7];
    config.pin_vsync = PVC_PIN_VSYNC;
    config.pin_href = PVC_PIN_HREF;
    config.pin_pclk = PVC_PIN_PCLK;
    config.xclk_freq_hz = CLOCK_HZ;
    config.ledc_timer = LEDC_TIMER_0;
    config.ledc_channel = LEDC_CHANNEL_0;
    config.pixel_format = PVC_CAMERA_COLOUR ? PIXFORMAT_RGB565 : PIXFORMAT_GRAYSCALE;
    config.frame_size = mode.size;
    config.fb_count = BUFFERS;
    config.fb_location = in_psram ? CAMERA_FB_IN_PSRAM : CAMERA_FB_IN_DRAM;
    config.grab_mode = CAMERA_GRAB_LATEST;
    return config;
}

// A frame that is missing or short stops the driver, to start it afresh.
Delivery next_frame() {
    camera_fb_t *buffer = esp_camera_fb_get();
    if (buffer && buffer->len == buffer->width * buffer->height * PIXEL_BYTES)
        return {buffer, ESP_OK, copy};
    if (buffer) esp_camera_fb_return(buffer);
    esp_camera_deinit();
    return {NULL, buffer ? ESP_ERR_INVALID_SIZE : ESP_ERR_TIMEOUT, NULL};
}

bool has_room(const pvc_mode &mode, bool in_psram) {
    void *pieces[BUFFERS + 1];
    for (size_t i = 0; i < BUFFERS; i++)
        pieces[i] = heap_caps_malloc(frame_bytes(mode), in_psram ? EXTERNAL_RAM : INTERNAL_RAM);
    pieces[BUFFERS] = heap_caps_malloc(DMA_BYTES, MALLOC_CAP_DMA | MALLOC_CAP_8BIT);
    bool has_all = true;
    for (void *piece : pieces) has_all = has_all && piece, heap_caps_free(piece);
    return has_all;
}

esp_err_t start_driver(const pvc_mode &mode, bool in_psram) {
    // Each start installs the pins' interrupt service, which logs an error from the second on.
    const esp_log_level_t level = esp_log_level_get("gpio");
    esp_log_level_set("gpio", ESP_LOG_NONE);
    const camera_config_t config = configuration(mode, in_psram);
    const esp_err_t error = esp_camera_init(&config);
    esp_log_level_set("gpio", level);
    // The driver has one code for a lack of memory and for a sensor that stops answering.
    return error == ESP_FAIL && !has_room(mode, in_psram) ? ESP_ERR_NO_MEM : error;
}

// Only a running driver tells the sensor, and some sensors need another mode.
esp_err_t start_sensor() {
    const pvc_mode &mode = pvc_sensor_mode(sensor_id);
    esp_err_t error = start_driver(mode, mode.in_psram);
    if (error == ESP_ERR_NO_MEM && PVC_HAS_PSRAM && !mode.in_psram) error = start_driver(mode, true);
    if (error) return error;
    sensor_t *sensor = esp_camera_sensor_get();
    sensor_id = sensor->id.PID;
    const bool suits = pvc_sensor_mode(sensor_id).size == mode.size;
    if (suits && pvc_sensor_set_up(sensor)) return ESP_OK;
    esp_camera_deinit();
    return suits ? ESP_ERR_INVALID_RESPONSE : start_sensor();
}

const char *name_of_sensor() {
    sensor_id_t id = {};
    id.PID = sensor_id;
    const camera_sensor_info_t *info = esp_camera_sensor_get_info(&id);
    return info ? info->name : "none";
}

Delivery first_frame() {
    heap_caps_free(copy);
    const esp_err_t error = start_sensor();
    const uint32_t place = PVC_HAS_PSRAM ? EXTERNAL_RAM : INTERNAL_RAM;
    const size_t bytes = frame_bytes(pvc_sensor_mode(sensor_id));
    copy = !error && (PVC_KEEPS_IMAGE || PVC_STREAMS) ? (uint8_t *)heap_caps_malloc(bytes, place)
                                                      : NULL;
    sensor_name = name_of_sensor();
    if (error) return {NULL, error, NULL};
    Delivery delivery = next_frame();
    for (int dropped = 0; delivery.buffer && dropped < PVC_WARM_UP_FRAMES; dropped++) {
        esp_camera_fb_return(delivery.buffer);
        delivery = next_frame();
    }
    return delivery;
}

void deliver(void *) {
    for (bool running = false;;) {
        if (!xSemaphoreTake(wanted, portMAX_DELAY)) continue;
        const Delivery delivery = running ? next_frame() : first_frame();
        running = delivery.buffer != NULL;
        xQueueSend(deliveries, &delivery, portMAX_DELAY);
        if (!running) vTaskDelay(pdMS_TO_TICKS(RETRY_MS));
    }
}

const char *cause(esp_err_t error) {
    switch (error) {
        case ESP_ERR_NOT_FOUND:
        case ESP_ERR_NOT_SUPPORTED:
            return "none was found; check its ribbon, and that --board is this board";
        case ESP_ERR_TIMEOUT:
        case ESP_ERR_INVALID_SIZE:
            return "no whole frame came; check its ribbon and the power supply";
        case ESP_ERR_NO_MEM:
            return "too little memory is left for its buffers; build with a lower --ram";
        case ESP_ERR_INVALID_RESPONSE:
            return "the sensor refused a setting; check its ribbon, or leave camera.exposure out";
        default:
            return "it did not start; check its ribbon and the power supply";
    }
}

const char *explain(esp_err_t error) {
    static char text[160];
    snprintf(text, sizeof text, "camera: %s (%s)", cause(error), esp_err_to_name(error));
    return text;
}

}  // namespace

void pvc_camera_start() {
    wanted = xSemaphoreCreateBinary();
    deliveries = xQueueCreate(1, sizeof(Delivery));
    has_task = wanted && deliveries &&
               xTaskCreatePinnedToCore(deliver, "pvc camera", PVC_CAMERA_STACK_BYTES, NULL,
                                       TASK_PRIORITY, NULL, TASK_CORE) == pdPASS;
    if (!has_task) sensor_name = "none", last_error = ESP_ERR_NO_MEM;
}

const char *pvc_camera_sensor() { return sensor_name; }

// The camera is starting only until its first frame or fault. A fault stands until a frame comes.
pvc_status pvc_camera_take(pvc_frame *frame, const char **error, uint32_t least_patience_ms) {
    static bool has_started;
    const uint32_t usual_ms = pvc_sensor_mode(sensor_id).patience_ms;
    const uint32_t patience_ms = usual_ms > least_patience_ms ? usual_ms : least_patience_ms;
    pvc_camera_release();
    if (has_task) {
        if (!asked) xSemaphoreGive(wanted);
        asked = !xQueueReceive(deliveries, &held, pdMS_TO_TICKS(patience_ms));
        if (asked && !has_started) return PVC_STARTING;
        if (!asked) last_error = held.error, has_started = true;
    } else {
        vTaskDelay(pdMS_TO_TICKS(RETRY_MS));
    }
    const camera_fb_t *buffer = held.buffer;
    if (!buffer) {
        *error = explain(last_error ? last_error : ESP_ERR_TIMEOUT);
        return PVC_NO_FRAME;
    }
    *frame = {buffer->buf,
              (int32_t)buffer->width,
              (int32_t)buffer->height,
              (int32_t)(buffer->width * PIXEL_BYTES),
              PVC_CAMERA_COLOUR ? PVC_RGB565_HIGH_FIRST : PVC_GREY,
              PVC_ORIENTATION};
    return PVC_OK;
}

void pvc_camera_release() {
    if (held.buffer) esp_camera_fb_return(held.buffer);
    held = {};
}

// With a third buffer in place of this copy, the driver would queue two frames and give the older.
const pvc_frame *pvc_camera_keep(const pvc_frame &frame) {
    static pvc_frame kept;
    kept = frame;
    kept.pixels = held.copy;
    if (held.copy) memcpy(held.copy, frame.pixels, frame.stride * frame.height);
    pvc_camera_release();
    return kept.pixels ? &kept : NULL;
}

// While one buffer is held for long, the frame in the other grows old.
void pvc_camera_skip_queued(uint32_t least_patience_ms) {
    pvc_frame frame;
    const char *error;
    for (size_t skipped = 0; skipped < BUFFERS; skipped++)
        if (pvc_camera_take(&frame, &error, least_patience_ms) != PVC_OK) break;
    pvc_camera_release();
}
