// The camera. Made by pvc.
//
// The driver blocks for seconds when it starts, and when frames stop. A task of its own makes those
// calls, so the loop tells the robot of a lost camera at once, and goes on answering the rig.
#include <stdio.h>

#include <atomic>

#include "esp_camera.h"
#include "freertos/FreeRTOS.h"
#include "freertos/queue.h"
#include "freertos/semphr.h"
#include "freertos/task.h"
#include "pvc_firmware.h"

namespace {

const size_t BUFFERS = 2;  // with one, the driver misses every other frame
const int CLOCK_HZ = 20000000;
const uint32_t RETRY_MS = 400;
const BaseType_t TASK_CORE = 1;
const UBaseType_t TASK_PRIORITY = 2;
const size_t PIXEL_BYTES = PVC_CAMERA_COLOUR ? 2 : 1;

struct Delivery {
    camera_fb_t *buffer;
    esp_err_t error;
};

SemaphoreHandle_t wanted;
QueueHandle_t deliveries;
std::atomic<bool> starting(true);
bool has_task, asked;
camera_fb_t *held;

camera_config_t configuration() {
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
    config.frame_size = PVC_FRAME_SIZE;
    config.fb_count = BUFFERS;
    config.fb_location = PVC_FRAME_LOCATION;
    config.grab_mode = CAMERA_GRAB_LATEST;
    return config;
}

// A frame that is missing or short stops the driver, to start it afresh.
Delivery next_frame() {
    camera_fb_t *buffer = esp_camera_fb_get();
    if (buffer && buffer->len == buffer->width * buffer->height * PIXEL_BYTES)
        return {buffer, ESP_OK};
    if (buffer) esp_camera_fb_return(buffer);
    esp_camera_deinit();
    return {NULL, buffer ? ESP_ERR_INVALID_SIZE : ESP_ERR_TIMEOUT};
}

bool set_exposure() {
    if (PVC_EXPOSURE < 0) return true;
    sensor_t *sensor = esp_camera_sensor_get();
    return !sensor->set_exposure_ctrl(sensor, 0) && !sensor->set_aec_value(sensor, PVC_EXPOSURE);
}

Delivery first_frame() {
    camera_config_t config = configuration();
    esp_err_t error = esp_camera_init(&config);
    if (error == ESP_FAIL && config.fb_location == CAMERA_FB_IN_DRAM) {
        config.fb_location = CAMERA_FB_IN_PSRAM;  // the internal heap may be in too small pieces
        error = esp_camera_init(&config);
    }
    if (error) return {NULL, error};
    if (!set_exposure()) {
        esp_camera_deinit();
        return {NULL, ESP_ERR_INVALID_RESPONSE};
    }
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
        starting = !running;
        const Delivery delivery = running ? next_frame() : first_frame();
        running = delivery.buffer != NULL;
        starting = false;
        xQueueSend(deliveries, &delivery, portMAX_DELAY);
        if (!running) vTaskDelay(pdMS_TO_TICKS(RETRY_MS));
    }
}

const char *explain(esp_err_t error) {
    static char text[160];
    const bool no_sensor = error == ESP_ERR_NOT_FOUND || error == ESP_ERR_NOT_SUPPORTED;
    const bool no_frame = error == ESP_ERR_TIMEOUT || error == ESP_ERR_INVALID_SIZE;
    snprintf(text, sizeof text, "camera: %s (%s)",
             no_sensor  ? "none was found; check its ribbon, and that --board is this board"
             : no_frame ? "no whole frame came; check its ribbon and the power supply"
                        : "it did not start; check the power supply, and its buffers' memory",
             esp_err_to_name(error));
    return text;
}

}  // namespace

// On the first ESP32, a driver that stops takes every pin's interrupt with it: the wheel encoders'
// too, and attachInterrupt never works again. platformio.ini sends that call here.
extern "C" void __wrap_gpio_uninstall_isr_service() {}

void pvc_camera_start() {
    wanted = xSemaphoreCreateBinary();
    deliveries = xQueueCreate(1, sizeof(Delivery));
    has_task = wanted && deliveries &&
               xTaskCreatePinnedToCore(deliver, "pvc camera", PVC_CAMERA_STACK_BYTES, NULL,
                                       TASK_PRIORITY, NULL, TASK_CORE) == pdPASS;
}

pvc_status pvc_camera_take(pvc_frame *frame, uint32_t patience_ms, const char **error) {
    Delivery delivery = {NULL, has_task ? ESP_ERR_TIMEOUT : ESP_ERR_NO_MEM};
    pvc_camera_release();
    if (has_task) {
        if (!asked) xSemaphoreGive(wanted);
        asked = !xQueueReceive(deliveries, &delivery, pdMS_TO_TICKS(patience_ms));
        if (asked && starting) return PVC_STARTING;
    } else {
        vTaskDelay(pdMS_TO_TICKS(RETRY_MS));
    }
    held = delivery.buffer;
    if (!held) {
        *error = explain(delivery.error);
        return PVC_NO_FRAME;
    }
    *frame = {held->buf,
              (int32_t)held->width,
              (int32_t)held->height,
              (int32_t)(held->width * PIXEL_BYTES),
              PVC_CAMERA_COLOUR ? PVC_RGB565_HIGH_FIRST : PVC_GREY,
              PVC_ORIENTATION};
    return PVC_OK;
}

void pvc_camera_release() {
    if (held) esp_camera_fb_return(held);
    held = NULL;
}

// While one buffer is held for long, the frame in the other grows old.
void pvc_camera_skip_queued(uint32_t patience_ms) {
    pvc_frame frame;
    const char *error;
    for (size_t skipped = 0; skipped < BUFFERS; skipped++)
        if (pvc_camera_take(&frame, patience_ms, &error) != PVC_OK) break;
    pvc_camera_release();
}
