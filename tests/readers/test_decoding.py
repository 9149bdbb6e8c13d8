# ruff: noqa: RUF001
import json

import pytest

from tests.readers.inputs import read_file, read_texts

CZECH = "Děkujeme za vaši objednávku, zboží odešleme zítra ráno. Tiskárna potřebuje opravit."
ENGLISH = "The kettle is in the kitchen, and we talked there for an hour about the plan. " * 3


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CZECH, "cp1250"),
        ("Siparişiniz yarın kargoya verilecek. İzmir'de yazıcı çalışmıyor, değiştirin.", "cp1254"),
        ("Η παραγγελία σας θα σταλεί αύριο το πρωί.", "cp1253"),
        ("Ваш заказ будет отправлен завтра утром.", "cp1251"),
        ("두 회사는 계약을 맺었다", "cp949"),
        ("今日は天気がいいですね。会議は三時からです", "cp932"),
        ("今天天气很好，我们去公园散步", "gb18030"),
        ("Nous avons reçu votre commande, et la livraison est prévue en août.", "cp1252"),
        (ENGLISH + "Add ½ cup for £2.", "cp1252"),
        ("Plain text with ~{ab~} and +AGE- in it", "ascii"),
        (CZECH, "utf-16-be"),
    ],
)
def test_ordinary_text_reads_rightly(text, encoding):
    assert read_texts("a.txt", text.encode(encoding)) == [text]


def test_an_unsure_guess_is_not_used():
    found, (problem,) = read_file("a.txt", "naïve “quotes”".encode("cp1252"))
    assert found == []
    assert "--encoding" in problem


@pytest.mark.parametrize("text", ["crème brûlée", ENGLISH + "We met at the café."])
@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_stray_byte_spoils_its_own_line_alone(format, text):
    good = json.dumps({"text": text}, ensure_ascii=False) if format == "jsonl" else f'"{text}"'
    first = b"\n" if format == "jsonl" else b"text\n"
    lines = [good.encode(), b'{"text": "th\xe9 "}', good.encode()]
    found, (problem,) = read_file(f"a.{format}", first + b"\n".join(lines))
    assert [document[2] for document in found] == [text, text]
    assert "line 3" in problem
    assert "--encoding" in problem


def test_a_legacy_byte_far_into_a_file_is_reported_and_never_guessed_at():
    content = ("text\n" + f'"{ENGLISH}"\n' * 1500 + "Łódź\n").encode("cp1250")
    found, (problem,) = read_file("a.csv", content)
    assert len(found) == 1500
    assert "line 1502" in problem
    assert read_texts("a.csv", encoding="cp1250")[-1] == "Łódź"
