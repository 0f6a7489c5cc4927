typedef void Add(const int8_t *first, const int8_t *second, int8_t *out, int count);
