"""`data.images.load_image` in TensorFlow's operators, since Serving runs no Python."""

from typing import Any

import tensorflow as tf

from keras_resnet.data.decoding import FAINTEST, LUMA
from keras_resnet.data.levels import STRAY, USUAL_WHITES
from keras_resnet.resize_rule import ResizeRule

SEARCHED_BYTES = 2**17  # at each end of a file, which is where the formats keep their tags


def load_pictures(files: Any, rule: ResizeRule, channels: int) -> Any:
    def load(numbered: Any) -> Any:
        picture = _resized(_upright(_decode(numbered[0], numbered[1], rule), _orientation(numbered[0])), rule)
        return picture if channels == 3 else tf.tensordot(picture, LUMA, 1)

    numbered = files, tf.range(tf.size(files))
    return tf.map_fn(load, numbered, fn_output_signature=tf.TensorSpec((*rule.size, channels)))


def _resized(picture: Any, rule: ResizeRule) -> Any:
    size, cover = tf.constant(rule.size), tf.constant([int(length / rule.crop) for length in rule.size])
    shape = tf.shape(picture)[:2]
    scaled = cover if rule.stretch else tf.maximum(cover, cover[::-1] * shape // shape[::-1])
    corner = tf.round(tf.cast(scaled - size, tf.float32) / 2)
    # Resampling only the crop keeps the memory small for a picture of any shape.
    cropped = tf.raw_ops.ScaleAndTranslate(
        images=picture[None],
        size=size,
        scale=tf.cast(scaled / shape, tf.float32),
        translation=-corner,
        kernel_type={"bilinear": "triangle", "bicubic": "keyscubic"}[rule.interpolation],
        antialias=True,
    )
    return tf.round(tf.clip_by_value(cropped[0], 0, 255))


def _decode(data: Any, position: Any, rule: ResizeRule) -> Any:
    """Height × width × RGB, uint8."""
    head = tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=64), tf.int32)

    def starts(mark: bytes, at: int = 0) -> Any:
        return tf.reduce_all(head[at : at + len(mark)] == list(mark))

    readers = [
        (starts(b"\xff\xd8\xff"), lambda: tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")),
        (
            starts(b"\x89PNG") & starts(bytes([16, 0]), 24),
            lambda: _deep_grey(tf.io.decode_png(data, 1, tf.uint16), rule),
        ),
        (starts(b"\x89PNG"), lambda: _flattened(tf.io.decode_png(data, 4), rule)),
        (starts(b"GIF8"), lambda: tf.io.decode_gif(data)[0]),
        (starts(b"BM") & (head[28] >= 24), lambda: tf.io.decode_bmp(data)[..., :3]),
        (starts(b"BM") & (head[28] <= 8) & (head[30] == 0), lambda: _palette_bmp(data)),
    ]
    if reads_webp := hasattr(tf.raw_ops, "DecodeWebP"):  # from TensorFlow 2.20
        readers.append(
            (starts(b"WEBP", 8), lambda: _flattened(tf.raw_ops.DecodeWebP(contents=data)[0], rule))
        )
    known = tf.stack([test for test, _ in readers])
    kinds = "JPEG, PNG, GIF, WebP" if reads_webp else "JPEG, PNG, GIF"
    message = f"of the batch, counting from 0, is not a {kinds} or uncompressed BMP file"
    with tf.control_dependencies([tf.Assert(tf.reduce_any(known), ["picture", position, message])]):
        picture = tf.switch_case(tf.argmax(known, output_type=tf.int32), [read for _, read in readers])
    return tf.ensure_shape(picture, (None, None, 3))


def _flattened(picture: Any, rule: ResizeRule) -> Any:
    """On white, or on black where white would leave a blank."""
    values = tf.cast(picture, tf.float32)
    alpha = (
        tf.reduce_min(tf.concat([values[..., 3:], 255 + 0 * values[..., :1]], -1), -1, keepdims=True) / 255
    )
    on_black = values[..., :3] * alpha
    on_white = on_black + 255 * (1 - alpha)
    blank = (tf.reduce_min(on_white) >= FAINTEST) & (tf.reduce_max(alpha) > 0) & (rule.decoding > 1)
    return tf.cast(tf.round(tf.where(blank, on_black, on_white)), tf.uint8)


def _deep_grey(picture: Any, rule: ResizeRule) -> Any:
    values = tf.cast(picture, tf.float32)
    black, white = (0.0, 2.0**16) if rule.decoding == 1 else rule.levels or _own_levels(values)
    return tf.image.grayscale_to_rgb(
        tf.cast(tf.clip_by_value((values - black) * (256 / (white - black)), 0, 255), tf.uint8)
    )


def _own_levels(values: Any) -> tuple[Any, Any]:
    ordered = tf.sort(tf.reshape(values, [-1]))
    stray = tf.cast(tf.round(STRAY * tf.cast(tf.size(ordered) - 1, tf.float32)), tf.int32)
    stray = tf.where(ordered[stray] < ordered[-1 - stray], stray, 0)
    low, high, whites = ordered[stray], ordered[-1 - stray], tf.constant((1, *USUAL_WHITES), tf.float32)
    white = whites[tf.argmax(high <= whites)]
    usual = (high - low >= white / 2) | (high == low)
    return tf.where(usual, 0.0, low), tf.where(usual, white, high)


def _palette_bmp(data: Any) -> Any:
    """TensorFlow takes a palette's indices for grey levels, and reads none of under 8 bits."""
    start, header, width, height = (
        tf.io.decode_raw(tf.strings.substr(data, at, 4), tf.int32)[0] for at in (10, 14, 18, 22)
    )
    content = tf.cast(tf.io.decode_raw(data, tf.uint8), tf.int32)
    depth = content[28]
    row_bytes = (width * depth + 31) // 32 * 4
    rows = tf.reshape(content[start : start + row_bytes * tf.abs(height)], (-1, row_bytes))
    places = tf.range(width) * depth
    indices = tf.bitwise.right_shift(tf.gather(rows, places // 8, axis=1), 8 - depth - places % 8) % 2**depth
    colours = tf.gather(content, 14 + header + 4 * indices[..., None] + [2, 1, 0])
    return tf.cast(
        tf.cond(height > 0, lambda: colours[::-1], lambda: colours), tf.uint8
    )  # the last row comes first


def _orientation(data: Any) -> Any:
    """From 1 to 8, as EXIF or else XMP has it. TensorFlow's decoders pass over both."""
    tail = tf.strings.substr(data, tf.maximum(tf.strings.length(data) - SEARCHED_BYTES, 0), SEARCHED_BYTES)
    ends = tf.strings.join([tf.strings.substr(data, 0, SEARCHED_BYTES), tail, " " * 32])
    content = tf.cast(tf.io.decode_raw(ends, tf.uint8), tf.int32)

    def following(mark: bytes, count: int) -> Any:
        """The `count` bytes after each place where `mark` stands."""
        places = tf.where(content[:-32] == mark[0])
        found = tf.gather(content, places + tf.range(len(mark) + count, dtype=tf.int64))
        return tf.boolean_mask(
            found[:, len(mark) :], tf.reduce_all(found[:, : len(mark)] == list(mark), axis=1)
        )

    # A directory entry is the tag 0x0112, the type "short", the count 1 and the value, in either byte order.
    marks = bytes([1, 18, 0, 3, 0, 0, 0, 1]), bytes([18, 1, 3, 0, 1, 0, 0, 0])
    values = [tf.reduce_sum(following(mark, 2), axis=1) for mark in marks]
    values += [following(mark, 1)[:, 0] - ord("0") for mark in (b'tiff:Orientation="', b"<tiff:Orientation>")]
    return tf.concat([*values, [1]], axis=0)[0]


def _upright(picture: Any, orientation: Any) -> Any:
    def among(*values: int) -> Any:
        return tf.reduce_any(orientation == tf.constant(values))

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(picture, (1, 0, 2)), lambda: picture)
    return tf.reverse(turned, tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)]))
