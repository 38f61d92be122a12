package keras_resnet

import android.graphics.Bitmap
import kotlin.math.abs
import kotlin.math.max
import kotlin.math.min
import kotlin.math.roundToInt

/** Resizes a photo as the model was trained to see it. MediaPipe and Android skip pixels, which changes labels. */
class ResizeRule(val width: Int, val height: Int, val crop: Double, val stretch: Boolean, val bicubic: Boolean) {
    /** For the decoder. A JPEG that is read at this fraction of its size is quicker, and is what training saw. */
    fun sampleSize(photoWidth: Int, photoHeight: Int): Int {
        val room = min(photoWidth, photoHeight) / (2 * (max(width, height) / crop).toInt())
        return listOf(8, 4, 2).firstOrNull { it <= room } ?: 1
    }

    /** The photo must be upright. The result is ARGB_8888, which is all that MediaPipe takes. */
    fun prepare(photo: Bitmap): Bitmap {
        val source = if (photo.config == Bitmap.Config.ARGB_8888) photo else photo.copy(Bitmap.Config.ARGB_8888, false)
        var wide = (width / crop).toInt()
        var high = (height / crop).toInt()
        if (!stretch) {
            if (source.width * high <= source.height * wide) high = wide * source.height / source.width
            else wide = high * source.width / source.height
        }
        val across = taps(source.width, wide, width)
        val down = taps(source.height, high, height)
        val row = IntArray(source.width)
        val narrow = IntArray(source.height * width)
        for (y in down.first().start until down.last().start + down.last().weights.size) {
            source.getPixels(row, 0, source.width, 0, y, source.width, 1)
            for (x in 0 until width) narrow[y * width + x] = across[x].blend(row, 0, 1)
        }
        val pixels = IntArray(width * height) { down[it / width].blend(narrow, it % width, width) }
        return Bitmap.createBitmap(pixels, width, height, Bitmap.Config.ARGB_8888)
    }

    /** For the central `kept` pixels of a line that is scaled from `length` to `scaled`. */
    private fun taps(length: Int, scaled: Int, kept: Int): List<Taps> = List(kept) { place ->
        val step = length.toDouble() / scaled
        val blur = max(step, 1.0) // widening the filter is what antialiases
        val centre = (Math.rint((scaled - kept) / 2.0) + place + 0.5) * step
        val reach = if (bicubic) 2 * blur else blur
        val start = max((centre - reach).roundToInt(), 0)
        val weights = FloatArray(min((centre + reach).roundToInt(), length) - start) {
            weight(abs(start + it + 0.5 - centre) / blur).toFloat()
        }
        val total = weights.sum()
        Taps(start, FloatArray(weights.size) { weights[it] / total })
    }

    private fun weight(x: Double): Double = when {
        !bicubic -> max(1 - x, 0.0)
        x < 1 -> (1.5 * x - 2.5) * x * x + 1
        x < 2 -> ((2.5 - 0.5 * x) * x - 4) * x + 2
        else -> 0.0
    }

    private class Taps(val start: Int, val weights: FloatArray) {
        fun blend(pixels: IntArray, offset: Int, stride: Int): Int {
            var red = 0f
            var green = 0f
            var blue = 0f
            for (k in weights.indices) {
                val pixel = pixels[offset + (start + k) * stride]
                red += weights[k] * (pixel shr 16 and 255)
                green += weights[k] * (pixel shr 8 and 255)
                blue += weights[k] * (pixel and 255)
            }
            return (255 shl 24) or (level(red) shl 16) or (level(green) shl 8) or level(blue)
        }

        private fun level(value: Float): Int = value.roundToInt().coerceIn(0, 255)
    }
}
