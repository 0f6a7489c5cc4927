// Lines of JSON on the serial port. Made by pvc.
#include <Arduino.h>
#include <stdarg.h>
#include <stdio.h>

#include "pvc_firmware.h"

namespace {

const char *const STATUSES[] = {"ok",       "dark",     "bright", "blank",
                                "starting", "no frame", "paused", "failed"};

// At 115,200 baud a character takes 87 microseconds. robot_step gets every point and value.
enum { MOST_POINTS = 8, MOST_VALUES = 16 };

// Sent whole where it fits, so that what other tasks print does not land inside it.
class Line {
  public:
    ~Line() {
        put('}');
        put('\n');
        flush();
    }

    __attribute__((format(printf, 2, 3))) void add(const char *format, ...) {
        char piece[80];
        va_list values;
        va_start(values, format);
        vsnprintf(piece, sizeof piece, format, values);
        va_end(values);
        for (const char *at = piece; *at; at++) put(*at);
    }

    void text(const char *before, const char *value) {
        add("%s\"", before);
        for (; *value; value++) {
            if (*value == '"' || *value == '\\' || (uint8_t)*value < ' ')
                add("\\u%04x", (unsigned)*value);
            else
                put(*value);
        }
        put('"');
    }

    void milliseconds(const char *key, uint32_t microseconds) {
        add(",\"%s_ms\":%u.%02u", key, (unsigned)(microseconds / 1000),
            (unsigned)(microseconds % 1000 / 10));
    }

    void confidence(int32_t parts) {
        add(",\"confidence\":%d.%04d", (int)(parts / PVC_CERTAIN), (int)(parts % PVC_CERTAIN));
    }

    void box(const char *key, const pvc_box &box) {
        add(",\"%s\":[%d,%d,%d,%d]", key, (int)box.x, (int)box.y, (int)box.width, (int)box.height);
    }

  private:
    void put(char byte) {
        if (used == sizeof bytes) flush();
        bytes[used++] = (uint8_t)byte;
    }

    void flush() {
        Serial.write(bytes, used);
        used = 0;
    }

    uint8_t bytes[384];
    size_t used = 0;
};

#if PVC_CLASSIFIES
void add_answer(Line &line, const pvc_result &result) {
    line.text(",\"label\":", result.label);
    line.confidence((int32_t)lrintf(result.confidence * PVC_CERTAIN));
    line.text(",\"smoothed\":", result.smoothed);
}
#elif PVC_FINDS_LABELS
void add_labels(Line &line, const char *key, const pvc_result &result, bool pvc_label::*is_listed) {
    line.add(",\"%s\":[", key);
    for (int32_t i = 0, listed = 0; i < result.label_count; i++)
        if (result.labels[i].*is_listed) line.text(listed++ ? "," : "", result.labels[i].text);
    line.add("]");
}

void add_answer(Line &line, const pvc_result &result) {
    add_labels(line, "labels", result, &pvc_label::present);
    add_labels(line, "smoothed_labels", result, &pvc_label::smoothed);
    line.add(",\"confidences\":{");
    for (int32_t i = 0; i < result.label_count && i < MOST_VALUES; i++) {
        line.text(i ? "," : "", result.labels[i].text);
        line.add(":%.4f", (double)result.labels[i].confidence);
    }
    line.add("}");
}
#elif PVC_FINDS_POINTS
void add_answer(Line &line, const pvc_result &result) {
    line.add(",\"count\":%d,\"points\":[", (int)result.point_count);
    for (int32_t i = 0; i < result.point_count && i < MOST_POINTS; i++) {
        const pvc_point &point = result.points[i];
        line.text(i ? ",{\"label\":" : "{\"label\":", PVC_MODEL(label)(point.label));
        line.confidence(point.confidence);
        line.add(",\"x\":%d,\"y\":%d}", (int)point.x, (int)point.y);
    }
    line.add("]");
}
#else
void add_answer(Line &line, const pvc_result &result) {
    line.add(",\"outputs\":[");
    for (int index = 0; result.outputs && index < PVC_OUTPUTS; index++) {
        const pvc_tensor &output = result.outputs[index];
        line.add(index ? ",[" : "[");
        for (uint32_t i = 0; i < output.size && i < MOST_VALUES; i++)
            line.add(i ? ",%.5g" : "%.5g", (double)output.get(i));
        line.add("]");
    }
    line.add("]");
}
#endif

}  // namespace

void pvc_report_boot(const char *error) {
    Line line;
    line.text("\n{\"model\":", PVC_NAME);  // on a fresh line, whatever the boot loader left
    line.text(",\"build_id\":", PVC_BUILD_ID);
    line.text(error ? ",\"error\":" : ",\"self_test\":", error ? error : "passed");
    line.add(",\"cores\":%d,\"free_ram\":%u", pvc_engine_cores(), (unsigned)pvc_free_ram());
}

void pvc_report(const pvc_result &result) {
    Line line;
    line.add("{\"frame\":%u,\"status\":\"%s\"", (unsigned)result.frame, STATUSES[result.status]);
    add_answer(line, result);
    if (result.error) line.text(",\"error\":", result.error);
    if (result.track.width) line.box("track", result.track);
    if (result.status >= PVC_STARTING) return;
    if (PVC_CAMERA) line.milliseconds("wait", result.wait_us);
    if (PVC_CAMERA) line.milliseconds("preprocess", result.preprocess_us);
    line.milliseconds("inference", result.inference_us);
}
