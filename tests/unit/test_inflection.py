"""A value in its dictionary form is found in a message that inflects it. An invention is not."""

import pytest

from everwas.workers.extraction.evidence import find_words, mentions

# A message, the values that it has, and values that it only comes close to.
CASES = """
Я живу в Твери | Тверь | Тула, Тверца-Сити-Молл
Мы переехали из Москвы в Нижний Новгород | Москва, Нижний Новгород | Минск, Мозырь
Работаю врачом в Ростове | врач, Ростов | Россия, враг
У меня нет красной машины | красная машина | малина, Маша
Я был в Казахстане с отцом | Казахстан, отец | Казань, отель
Я плаваю с собаками и живу в Орле | плавать, собака, Орёл | Орск
Я живу у Києві, а сестра у Львові | Київ, Львів | Луцьк, Кривий Ріг
Живу в Ризі | Рига | Рим
Mieszkam w Gdańsku, a pracuję w Warszawie | Gdańsk, Warszawa | Gdynia, Warna
Byłem w Pradze i w Łodzi z Markiem | Praga, Łódź, Marek | Paryż, Londyn, Marta
Mieszkam w Rzeszowie z psem i kotem | Rzeszów, kot | Rzym, koń
Jestem w Polsce | Polska | Portugalia, Polinezja
Bydlím v Praze, dříve v Brně | Praha, Brno | Plzeň, Brusel
Gyvenu Vilniuje | Vilnius | Viena
Budapesten lakom | Budapest | Bukarest
Asun Helsingissä mutta käyn Turussa | Helsinki, Turku | Helsingborg, Turkki, Torino
Muutin Lahdesta Rovaniemelle | Lahti, Rovaniemi | Lappi, Rooma
Olen töissä Virtasella Lappeenrannassa | Virtanen, Lappeenranta | Virolahti
İstanbul'da yaşıyorum | İstanbul, Istanbul, istanbul | İzmir, Isparta
Köpeğim ve kitabım Iğdır'da | köpek, kitap, Iğdır | kedi, köprü
Ich wohne in den Vereinigten Staaten | Vereinigte Staaten | Vereinsheim
Ich sammle Bücher und alte Häuser in Gießen | Buch, Haus, Giessen | Bach, Hase
Ich wohne in Australien | Australien | Austria, Österreich
Είμαι κάτοικος της Αθήνας | Αθήνα, ΑΘΗΝΑ | Άρτα, Αθως
Μένω στη Ρόδο με τον Γιώργο | Ρόδος, Γιώργος | Ρώμη, Γιάννης
أسكن بالقاهرة مع سيارتي | القاهرة, سيارة | القدس, طيارة
سافرت للإسكندرية | الإسكندرية, الاسكندرية | الأقصر
אני גר בירושלים | ירושלים | חיפה
मैं लड़के के साथ दिल्ली में हूँ | लड़का, दिल्ली | मुंबई, लकड़ी
毎朝東京で走っています | 東京, 走る | 京都, 泳ぐ
我住在北京 | 北京, 北京市 | 南京, 北海道
서울에서 한국어를 공부해요 | 서울, 공부하다 | 부산, 운동하다
Tengo dos perros en Cádiz | perro, Cadiz | pera, Cáceres
I live in Australia with Maria | Australia | Austria, Mario, Mary
Ana visited Slovenia, Iran and Bern | Slovenia | Slovakia, Iraq, Berlin
I bought a lime and a cube for my parents | limes, parent | Lima, Cuba, Paris
Ich zahle 1050 Euro | 1050 | 1500, 1055
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_inflected_words_support_their_dictionary_form_and_nothing_else(case):
    message, said, invented = case.split(" | ")
    values = [*said.split(", "), *invented.split(", ")]
    assert [value for value in values if mentions([message], value, "english")] == said.split(", ")


@pytest.mark.parametrize(
    ("quote", "message"),
    [
        ("İzmir'de yaşıyorum", "Artık İzmir’de yaşıyorum."),
        ("ΣΤΗΣ ΡΌΔΟΥ", "στης Ρόδου"),
        ("我住在北京。", "我住在北京，你呢"),
        ("Zoe\u0308 is  here", "Zoë is\nhere"),
    ],
)
def test_a_quote_is_found_in_any_script(quote, message):
    assert find_words(quote, message)
